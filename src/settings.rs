//! The extension's settings. Each is safe to change at any time.

use crate::pg::runtime::guc::{self, Scope, Switch};

pub static PAGE_IMAGES: Switch = Switch::new(false);
pub static DELTAS: Switch = Switch::new(true);
pub static TOAST_PATCHES: Switch = Switch::new(true);

pub fn define() {
    PAGE_IMAGES.define(
        c"wal_delta.page_images",
        c"Logs an image of a wal_delta page at its first change after a checkpoint, as heap does.",
        Scope::Server,
    );
    DELTAS.define(
        c"wal_delta.deltas",
        c"Logs an updated row as its difference from the old version.",
        Scope::Superuser,
    );
    TOAST_PATCHES.define(
        c"wal_delta.toast_patches",
        c"Stores a small change to a large value as a patch.",
        Scope::Superuser,
    );
    guc::reserve_prefix(c"wal_delta");
}
