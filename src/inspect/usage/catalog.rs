//! Which table each file of this database belongs to.

use crate::pg::relation::publications;
use crate::pg::sql::spi;
use crate::pg::sys;
use crate::settings::{self, Decode};
use std::collections::HashMap;
use storage::estimate::Shape;
use storage::row::columns::Layout;

/// The tablespace, database and file number.
pub type FileId = (u32, u32, u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Rows,
    Index,
    Toast,
    ToastIndex,
}

#[derive(Clone, Copy)]
pub struct Owner {
    pub table: u32,
    pub part: Part,
}

pub struct Table {
    pub access_method: Vec<u8>,
    pub is_heap: bool,
    pub is_catalog: bool,
}

const FILES: &str = "
    WITH tables AS (SELECT oid, reltoastrelid FROM pg_class WHERE relkind IN ('r', 'm') AND relpersistence = 'p'),
    stores (owner, oid, toast) AS (
        SELECT oid, oid, false FROM tables UNION ALL SELECT oid, reltoastrelid, true FROM tables),
    parts AS (
        SELECT *, false AS index FROM stores
        UNION ALL SELECT owner, indexrelid, toast, true FROM stores JOIN pg_index ON indrelid = oid)
    SELECT coalesce(nullif(c.reltablespace, 0), d.dattablespace), d.oid,
           coalesce(nullif(c.relfilenode, 0), pg_relation_filenode(c.oid), 0), owner, toast, index
    FROM parts JOIN pg_class c USING (oid), pg_database d
    WHERE d.datname = current_database() AND NOT c.relisshared";

pub fn files() -> HashMap<FileId, Owner> {
    let entry = |row: spi::Columns| {
        let part = match (row.flag(4), row.flag(5)) {
            (false, false) => Part::Rows,
            (false, true) => Part::Index,
            (true, false) => Part::Toast,
            (true, true) => Part::ToastIndex,
        };
        ((row.number(0), row.number(1), row.number(2)), Owner { table: row.number(3), part })
    };
    spi::query(FILES).into_iter().map(entry).collect()
}

/// `oid` is from [`files`], which used the same snapshot.
pub fn table(oid: u32) -> Table {
    let row = spi::query_one(&format!(
        "SELECT amname, amhandler = 'heap_tableam_handler'::regproc
         FROM pg_class c JOIN pg_am a ON a.oid = c.relam WHERE c.oid = '{oid}'"
    ));
    Table {
        access_method: row.text(0).to_vec(),
        is_heap: row.flag(1),
        is_catalog: oid < sys::FirstNormalObjectId,
    }
}

pub fn shape(oid: u32) -> Shape {
    // An index lists its plain columns, and depends on those in its expressions and its predicate.
    // From PostgreSQL 16 on, a BRIN index does not keep an update from being heap-only.
    let rows = spi::query(&format!(
        "SELECT attlen, CASE attalign WHEN 'd' THEN 8 WHEN 'i' THEN 4 WHEN 's' THEN 2 ELSE 1 END,
                EXISTS (SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_am a ON a.oid = i.relam
                        WHERE indrelid = attrelid
                          AND (amname <> 'brin' OR current_setting('server_version_num')::int < 160000)
                          AND (attnum = ANY (indkey) OR EXISTS (
                              SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid
                                 AND refclassid = classid AND refobjid = attrelid AND refobjsubid = attnum))),
                (SELECT option_value FROM pg_class c, pg_options_to_table(reloptions)
                 WHERE c.oid = attrelid AND option_name = 'fillfactor')
         FROM pg_attribute WHERE attrelid = '{oid}' AND attnum > 0 ORDER BY attnum"
    ));
    Shape {
        columns: rows
            .iter()
            .map(|row| (Layout { len: row.number(0), align: row.number(1) }, row.flag(2)))
            .collect(),
        fillfactor: rows.first().and_then(|row| row.parse(3)),
        withheld: settings::DECODE.get() == Decode::Published && !publications::contain(oid.into()),
    }
}
