//! The extension's settings. None affects what can be read.

use crate::pg::runtime::guc::{self, Choice, Scope, Switch};
use crate::pg::runtime::shared;

/// The tables that logical decoding hears of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decode {
    All,
    Published,
}

pub static PAGE_IMAGES: Switch = Switch::new(false);
pub static DELTAS: Switch = Switch::new(true);
pub static TOAST_PATCHES: Switch = Switch::new(true);
pub static DECODE: Choice<Decode> = Choice::new(&[(c"all", Decode::All), (c"published", Decode::Published)]);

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
    DECODE.define(
        c"wal_delta.decode",
        c"Chooses the wal_delta tables that are logged for logical decoding: all, or only published ones.",
        // Core allows no such setting later. Nothing is logged then, and it only informs estimates.
        if shared::is_being_preloaded() { Scope::Start } else { Scope::Server },
    );
    guc::reserve_prefix(c"wal_delta");
}
