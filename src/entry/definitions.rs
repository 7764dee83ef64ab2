//! Completing or refusing a table's definition when it is given, and making whatever publishes a table wait for writers.

use crate::convert::new_tables;
use crate::pg::relation::{OpenTable, definition, extensions, publications, repack};
use crate::pg::sql::utility::{self, Statement};
use crate::pg::{raw, sys};
use crate::table::writer::user_catalog_refusal;
use std::ffi::c_int;
use sys::ObjectAccessType::{OAT_POST_CREATE, Type as Access};

/// The catalogs in which a new row can publish a table.
const PUBLISHING: [u32; 3] =
    [raw::PublicationRelationId, raw::PublicationRelRelationId, raw::PublicationNamespaceRelationId];

/// Making or opening a wal_delta table loads the library, so this works without preloading too.
pub fn watch() {
    definition::watch(defined);
    utility::wrap(around);
    publications::watch();
}

fn around(statement: Statement, run: &dyn Fn()) {
    match statement {
        Statement::RunsExtensionScript => extensions::with_heap_as_default(run),
        Statement::MovesTablesToSchema => {
            // Before core locks the table, which a writer may yet want. It does not lock the partitions.
            publications::wait_for_holders();
            run();
        }
        Statement::MakesPartition { parent } => new_tables::make_partition(parent.find(), run),
        Statement::MakesTableLikeAnother(name) => {
            run();
            name.find().into_iter().for_each(new_tables::note_likeness);
        }
        Statement::MakesTableFromQuery(name) => repack::with_method_of_original(name.parts(), run),
        Statement::Attaches { parent, partition } => {
            run();
            if let Some((parent, partition)) = parent.find().zip(partition.find()) {
                new_tables::attached(parent, partition);
            }
        }
    }
}

fn defined(access: Access, class: sys::Oid, object: sys::Oid, column: c_int) {
    // Attaching a partition needs nothing here: core locks it and all below it against writers.
    if access == OAT_POST_CREATE && PUBLISHING.contains(&class.into()) {
        publications::wait_for_holders();
    }
    if (class, column) == (sys::RelationRelationId, 0)
        && let Some(name) = definition::user_catalog_name(object)
    {
        user_catalog_refusal(&name).raise();
    }
    if (access, class, column) == (OAT_POST_CREATE, sys::RelationRelationId, 0) {
        let created = OpenTable::open(object, sys::NoLock);
        extensions::refuse_conversion(created.relation());
    }
}
