//! The one place where pages change: a record is applied and logged in one critical section.

use crate::counters::{self, Counter, Event};
use crate::pg::buffer::maps;
use crate::pg::buffer::{Exclusive, Locked, Pin};
use crate::pg::relation::Relation;
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::runtime::shared;
use crate::pg::wal::xlog::{self, BlockRef, CriticalSection, Image, Written};
use crate::pg::xact;
use crate::settings;
use std::ops::Deref;
use storage::mvcc::fresh::Epoch;
use storage::page::map::{self, MapChange};
use storage::page::{self, PageBytes, PageMut};
use storage::wal::apply::{Target, Unlogged, apply};
use storage::wal::record::{Kind, Record, Restate, block};

/// A record to write.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub kind: Kind,
    pub payload: &'a [u8],
    /// What only logical decoding reads.
    pub logical: &'a [u8],
    pub unlogged: Unlogged,
    /// The change to the visibility map for the main page, and for the old page.
    pub maps: [Option<MapChange>; 2],
    /// For a delta or a move, the epoch in which its source was found fresh.
    pub epoch: Epoch,
    /// For an image, the page's new contents.
    pub image: Option<&'a PageBytes>,
    /// For an update, the new version's body.
    pub body: &'a [u8],
}

impl<'a> Change<'a> {
    #[inline(always)]
    pub fn new(kind: Kind, payload: &'a [u8]) -> Change<'a> {
        let (unlogged, epoch) = (Unlogged::default(), Epoch::default());
        Change { kind, payload, logical: &[], unlogged, maps: [None; 2], epoch, image: None, body: &[] }
    }
}

/// Whether this server may change the table. Only a preloaded library can replay its records.
#[inline(always)]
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

/// A map page, with the changes to it in the form that the record carries.
struct MapPage<'a> {
    page: Exclusive<'a>,
    changes: Vec<u8>,
}

/// Changes `main`, and `old` for an update that leaves its page.
#[inline(always)]
pub fn log_and_apply(
    relation: Relation,
    main: &mut Exclusive<'_>,
    old: Option<&mut Exclusive<'_>>,
    change: &Change<'_>,
) {
    require_preloading(relation);
    if change.maps == [None; 2] {
        commit(relation, main, old, &mut [], change);
    } else {
        commit_with_maps(relation, main, old, *change);
    }
}

#[inline(never)]
fn commit_with_maps(
    relation: Relation,
    main: &mut Exclusive<'_>,
    old: Option<&mut Exclusive<'_>>,
    change: Change<'_>,
) {
    // Map pages are locked after table pages, and in their own order.
    let blocks = [Some(main.block()), old.as_ref().map(|old| old.block())];
    let mut wanted: Vec<_> =
        (0..2).filter_map(|at| Some((blocks[at]?, change.maps[at]?.encode(at == 1)))).collect();
    wanted.sort_unstable();
    let groups = || wanted.chunk_by(|a, b| map::map_block(a.0) == map::map_block(b.0));
    let pins: Vec<Pin> = groups().map(|group| maps::pin_visibility(relation, group[0].0)).collect();
    let mut map_pages: Vec<_> = std::iter::zip(&pins, groups())
        .map(|(pin, group)| MapPage {
            page: pin.exclusive(),
            changes: group.iter().map(|entry| entry.1).collect(),
        })
        .collect();
    commit(relation, main, old, &mut map_pages, &change);
}

/// Inlined, so that each caller keeps only what its kind of record needs.
#[inline(always)]
fn commit(
    relation: Relation,
    main: &mut Exclusive<'_>,
    mut old: Option<&mut Exclusive<'_>>,
    map_pages: &mut [MapPage<'_>],
    change: &Change<'_>,
) {
    let record = Record::decode(change.kind, change.payload).unwrap_or_else(|error| super::unreadable(error));
    let record = record.with_body(change.body);
    let usual = if settings::PAGE_IMAGES.get() { Image::AfterCheckpoint } else { Image::Never };
    let main_image = match change.image {
        Some(_) => Image::Always,
        None if page::is_zero(main.bytes()) => Image::Initialises,
        None => usual,
    };
    let logged = relation.needs_wal();
    if logged && usual == Image::Never {
        count_avoided_images([(main_image == usual).then_some(main), old.as_deref().map(Deref::deref)]);
    }
    let moves = matches!(record, Record::Cleanup(cleanup) if cleanup.relocation.is_some());
    #[cfg(feature = "pg_test")]
    if change.kind == Kind::Delta || moves {
        crate::pg::runtime::pause::point(if moves { "move_chosen" } else { "delta_chosen" });
    }

    xlog::critical(
        #[inline(always)]
        |section| {
            if main_image == Image::Initialises {
                PageMut(main.bytes_mut()).init();
            }
            change_pages(&record, change, main, old.as_deref_mut());
            change_maps(main, old.as_deref_mut(), map_pages);
            if !logged {
                return;
            }
            // The page is dirty by now, so a checkpoint that begins later waits for this lock.
            let overtaken = || !change.epoch.covers(xlog::redo_pointer());
            let imaged = moves && overtaken();
            #[cfg(feature = "pg_test")]
            if moves {
                crate::pg::runtime::pause::point("move_checked");
            }
            let draft = section.begin();
            let image = if imaged { Image::Always } else { main_image };
            draft.add(BlockRef {
                id: block::MAIN,
                page: main,
                image,
                has_gap: true,
                data: [change.payload, &[]],
            });
            if let Some(page) = old.as_deref() {
                draft.add(BlockRef { id: block::OLD, page, image: usual, has_gap: true, data: [&[]; 2] });
            }
            for (id, MapPage { page, changes }) in std::iter::zip(block::MAPS, &*map_pages) {
                draft.add(BlockRef { id, page, image: usual, has_gap: false, data: [changes, &[]] });
            }
            let end = count(change.kind, draft.insert(change.kind, change.logical));
            PageMut(main.bytes_mut()).set_lsn(end);
            if let Some(old) = old {
                PageMut(old.bytes_mut()).set_lsn(end);
            }
            for map in map_pages {
                PageMut(map.page.bytes_mut()).set_lsn(end);
            }
            if (change.kind == Kind::Delta || moves && !imaged) && overtaken() {
                let row = if let Record::Update(update) = record {
                    Some((update.new.offset, change.body))
                } else {
                    None
                };
                restate(section, row.map(|(offset, body)| Restate { offset, body }), main, usual);
            }
        },
    );
}

#[inline(always)]
fn target<'a>(page: &'a mut Exclusive<'_>) -> Target<'a> {
    page.mark_dirty();
    Target { block: page.block(), page: page.bytes_mut(), restored: false }
}

#[inline(always)]
fn change_pages(
    record: &Record<'_>,
    change: &Change<'_>,
    main: &mut Exclusive<'_>,
    old: Option<&mut Exclusive<'_>>,
) {
    if let Some(image) = change.image {
        *target(main).page = *image;
    } else if let Err(error) =
        apply(record, xact::current_xid_if_any(), change.unlogged, target(main), old.map(target))
    {
        Report::internal(format!("could not apply wal_delta record: {error}")).emit(Level::Panic);
    }
}

#[inline(always)]
fn change_maps(main: &mut Exclusive<'_>, mut old: Option<&mut Exclusive<'_>>, map_pages: &mut [MapPage<'_>]) {
    for map in map_pages {
        for (change, of_old_page) in map.changes.iter().filter_map(|&byte| MapChange::decode(byte)) {
            let page = match old.as_deref_mut() {
                Some(old) if of_old_page => target(old),
                _ => target(main),
            };
            change.apply_to_page(page.page);
            change.apply_to_map(target(&mut map.page).page, page.block);
        }
    }
}

/// A checkpoint began after a source was found fresh, so a replay may start between the source's
/// record and the one that reads it. This record puts right whatever that one then makes: after a
/// delta it has the new row's body, and after a move, the page.
#[cold]
fn restate(section: &CriticalSection, row: Option<Restate<'_>>, main: &mut Exclusive<'_>, usual: Image) {
    let log = |kind, image, data: [&[u8]; 2]| {
        let draft = section.begin();
        draft.add(BlockRef { id: block::MAIN, page: main, image, has_gap: true, data });
        count(kind, draft.insert(kind, &[]))
    };
    let end = if let Some(row) = row {
        let (place, body) = row.parts();
        log(Kind::Restate, usual, [&place, body])
    } else {
        log(Kind::Image, Image::Always, [&[]; 2])
    };
    PageMut(main.bytes_mut()).set_lsn(end);
}

#[inline(always)]
fn count(kind: Kind, written: Written) -> u64 {
    counters::add(Counter::Records(kind), 1);
    counters::add(Counter::Bytes(kind), written.bytes);
    written.end
}

#[inline(always)]
fn count_avoided_images(pages: [Option<&Locked<'_>>; 2]) {
    let redo = xlog::last_seen_redo_pointer();
    for page in pages {
        if page.is_some_and(|page| page::lsn(page.bytes()) <= redo) {
            counters::note(Event::ImageAvoided);
        }
    }
}
