//! The server's side of writing a record: its locks, its critical section and its counters.
//!
//! [`storage::wal::write`] has the steps. Outside them, only hints and command IDs are written to a page.

use crate::counters::{self, Counter, Event};
use crate::pg::buffer::{Exclusive, Frame, maps};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::runtime::shared;
use crate::pg::wal::xlog::{self, CriticalSection};
use crate::pg::xact;
use crate::settings;
use storage::ids::Lsn;
use storage::page;
use storage::wal::Buffer;
use storage::wal::record::{Kind, block};
use storage::wal::write::{Blocks, Conditions, Image, Log, Pages};

pub use storage::wal::write::Change;

/// Whether this server may change the table. Only a preloaded library can replay its records.
#[inline]
pub fn can_change(relation: Relation) -> bool {
    !relation.is_permanent() || shared::get().is_some()
}

#[inline(always)]
pub fn require_preloading(relation: Relation) {
    if !can_change(relation) {
        let message =
            format!("cannot change table \"{}\" because wal_delta is not preloaded", relation.name());
        Report::new(Code::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message).hint(PRELOAD_HINT).raise();
    }
}

pub const PRELOAD_HINT: &str =
    "Add shared_preload_libraries = 'wal_delta' to postgresql.conf and restart the server.";

/// Changes `main`, and `old` for an update that leaves its page.
#[inline(always)]
pub fn log_and_apply(
    relation: Relation,
    main: &mut Exclusive<'_>,
    old: Option<&mut Exclusive<'_>>,
    change: &Change<'_>,
) {
    require_preloading(relation);
    let (main, old) = (main.frame(), old.map(Exclusive::frame));
    // A delta needs a digest. Its writer has asked under this lock, so the conversion has yet to come by.
    let is_leaving = super::leaving::is_leaving(relation) && change.kind != Kind::Delta;
    if change.maps == [None; 2] && !is_leaving {
        write(relation, Pages { main, old, maps: [None, None] }, change);
    } else {
        let form_if_vacant = if is_leaving { page::Form::Heap } else { change.form_if_vacant };
        write_with_maps(relation, main, old, Change { form_if_vacant, ..*change });
    }
}

#[inline(never)]
fn write_with_maps(relation: Relation, main: Frame<'_>, old: Option<Frame<'_>>, change: Change<'_>) {
    let blocks = change.map_blocks(main.block(), old.as_ref().map(Frame::block));
    let mut pins = blocks.map(|block| Some(maps::pin_visibility(relation, block?)));
    let mut locked = pins.each_mut().map(|pin| Some(pin.as_mut()?.exclusive()));
    let maps = locked.each_mut().map(|locked| Some(locked.as_mut()?.frame()));
    write(relation, Pages { main, old, maps }, &change);
}

/// Inlined, so that each caller keeps only what its kind of record needs.
#[inline(always)]
fn write(relation: Relation, mut pages: Pages<Frame<'_>>, change: &Change<'_>) {
    let conditions = Conditions {
        logged: relation.needs_wal(),
        page_images: settings::PAGE_IMAGES.get(),
        checksums: pages.maps[0].is_some() && xlog::checksums_enabled(),
    };
    let checked = match change.check(xact::current_xid_if_any(), conditions) {
        Ok(checked) => checked,
        Err(error) => super::unreadable(error),
    };
    #[cfg(feature = "pg_test")]
    if checked.copies {
        crate::pg::runtime::pause::point(if change.kind == Kind::Delta {
            "delta_chosen"
        } else {
            "move_chosen"
        });
    }
    xlog::critical(
        #[inline(always)]
        |section| {
            if let Err(error) = checked.write(&mut Wal(section), &mut pages) {
                Report::internal(format!("could not apply wal_delta record: {error}")).emit(Level::Panic);
            }
        },
    );
    // A reader may prune, and must not pay for a second image.
    if !matches!(change.kind, Kind::Cleanup | Kind::Image) {
        note_if_heap_form(relation, &pages.main);
        pages.old.inspect(|old| note_if_heap_form(relation, old));
    }
}

#[inline]
fn note_if_heap_form(relation: Relation, frame: &Frame<'_>) {
    if page::Form::of(frame.bytes()) == page::Form::Heap {
        super::written::note(relation, frame.block());
    }
}

struct Wal<'a>(&'a CriticalSection);

impl<'f> Log<Frame<'f>> for Wal<'_> {
    #[inline(always)]
    fn insert(&mut self, kind: Kind, info: u8, blocks: &Blocks<'_, Frame<'f>>, logical: &[u8]) -> Lsn {
        #[cfg(feature = "pg_test")]
        if kind == Kind::Cleanup {
            crate::pg::runtime::pause::point("move_checked");
        }
        let written = self.0.insert(info, blocks, logical);
        let redo = xlog::last_seen_redo_pointer();
        for id in [block::MAIN, block::OLD] {
            if let Some(block) = &blocks[usize::from(id)]
                && block.image == Image::Never
                && page::lsn(block.buffer.bytes()) <= redo
            {
                counters::note(Event::ImageAvoided);
            }
        }
        counters::add(Counter::Records(kind), 1);
        counters::add(Counter::Bytes(kind), written.bytes);
        written.end
    }

    #[inline]
    fn redo_pointer(&mut self) -> Lsn {
        xlog::redo_pointer()
    }
}
