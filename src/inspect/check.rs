//! `wal_delta_check()`: tables with their indexes, and an error if any is damaged.

use super::open::{self, Member};
use super::verify;
use crate::pg::maintain::amcheck::Amcheck;
use crate::pg::maintain::checking::despite_damage;
use crate::pg::relation::{OpenTable, Relation};
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::sql::function::{Rows, Value};
use crate::pg::sys;

/// No more faults of one table are warned of, and no more damaged relations are named in the error.
const MAX_LISTED: usize = 10;

struct Check<'a> {
    amcheck: Amcheck,
    rows: &'a mut Rows,
    damaged: Vec<String>,
}

/// Checks a table, the partitions of one, or with no `oid` the whole database.
pub fn run(oid: Option<sys::Oid>, rows: &mut Rows) {
    let mut check = Check { amcheck: Amcheck::load(), rows, damaged: Vec::new() };
    open::each_table(oid, |Member { table, obstacle }| match obstacle {
        Some(why) => check.skip(table, why),
        None => check.table(table),
    });
    let count = check.damaged.len();
    if count > 0 {
        let names = check.damaged[..count.min(MAX_LISTED)].join(", ");
        let more =
            if count > MAX_LISTED { format!(" and {} more", count - MAX_LISTED) } else { String::new() };
        Report::new(Code::ERRCODE_DATA_CORRUPTED, format!("damage found in {names}{more}"))
            .hint("REINDEX the damaged indexes first. Then wal_delta_verify() lists the faults that remain in a table.")
            .raise();
    }
}

impl Check<'_> {
    fn table(&mut self, table: Relation) {
        let mut faults = Vec::new();
        verify::faults(table, |block, line, message| {
            if faults.len() < MAX_LISTED {
                faults.push(verify::with_place(block, line, message));
            }
        });
        self.conclude("table", table, faults);
        self.indexes(table);
        if let Some(chunks) = table.toast_table() {
            self.indexes(OpenTable::open(chunks, sys::AccessShareLock).relation());
        }
    }

    fn indexes(&mut self, table: Relation) {
        for index in
            table.index_oids().into_iter().filter_map(|oid| OpenTable::try_open(oid, sys::AccessShareLock))
        {
            let index = index.relation();
            if !index.is_valid_index() {
                self.skip(index, "not a valid index");
            } else if !index.is_btree() {
                self.skip(index, "not a B-tree index");
            } else {
                let fault = despite_damage(|| self.amcheck.check(index)).err();
                self.conclude("index", index, fault.into_iter().collect());
            }
        }
    }

    fn conclude(&mut self, kind: &str, relation: Relation, faults: Vec<String>) {
        if faults.is_empty() {
            return self.rows.add(&[Value::Regclass(relation.oid()), "ok".into(), Value::Null]);
        }
        let name = format!("{kind} {}", relation.qualified_name());
        for fault in faults {
            Report::new(Code::ERRCODE_DATA_CORRUPTED, format!("{name}: {fault}")).emit(Level::Warning);
        }
        self.damaged.push(name);
    }

    fn skip(&mut self, relation: Relation, why: &str) {
        self.rows.add(&[Value::Regclass(relation.oid()), "skipped".into(), why.into()]);
    }
}
