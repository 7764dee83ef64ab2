//! Compares recovered pages with the model.

use crate::model::{Model, Role, Slot, Version};
use crate::redo::{Entry, recover};
use crate::server::{Server, Wreck};
use crate::support::xacts::Xacts;
use crate::toast::chunk_data;
use crate::{BLOCKS, Counts, Fault, MAP};
use std::rc::Rc;
use wal_delta_storage::ids::{Block, Tid};
use wal_delta_storage::mvcc::visibility::Judge;
use wal_delta_storage::page::space::Space;
use wal_delta_storage::page::{
    self, Damage, Flag, LOCAL_FLAGS_AT, PAGE_SIZE, Page, PageBytes, PageMut, Pointer, Stored, map,
};
use wal_delta_storage::row::{HEADER_SIZE, info2};
use wal_delta_storage::toast::patch::Patch;
use wal_delta_storage::wal::repair;

fn stored(pages: &[PageBytes], tid: Tid) -> Option<Stored<'_>> {
    Page::new(&pages[tid.block as usize]).ok()?.row(tid.line).ok()?
}

fn matches(found: &Stored<'_>, expected: &Version, xacts: &Xacts) -> bool {
    let header = found.row.header();
    found.row.body() == &*expected.body
        && (header.raw_xmin, header.is_frozen(), header.xmax())
            == (expected.xmin, expected.frozen, expected.xmax)
        && expected.next.is_none_or(|next| next == header.ctid || header.raw_xmax == 0)
        && header.is_heap_only() == expected.heap_only
        && (header.infomask2 & info2::HOT_UPDATED != 0) == expected.hot_updated
        && Judge::new(xacts, &header).visible_now() == expected.is_committed(xacts)
}

/// Does what a page's first reader does.
fn prove(bytes: &mut PageBytes) -> Result<bool, Damage> {
    let flagged = *bytes;
    let page = Page::new(&flagged)?;
    if page.is_repaired() {
        bytes[LOCAL_FLAGS_AT] = repair::prove(page, |offset, infomask| {
            PageMut(bytes).edit_header(offset, |header| header.infomask = infomask);
        })?;
    }
    Ok(page.is_repaired())
}

/// No transaction is running. A page that fails its proof here would be a false alarm (R10).
pub fn pages(
    pages: &mut [PageBytes],
    model: &Model,
    xacts: &Xacts,
    counts: &mut Counts,
) -> Result<(), Fault> {
    let proofs: Result<Vec<bool>, Damage> = pages[..BLOCKS].iter_mut().map(prove).collect();
    compare(pages, model, xacts, counts)?;
    let proofs = proofs.map_err(|damage| Fault::Other(format!("false alarm: {damage}")))?;
    proofs.into_iter().for_each(|proved| counts.add("flagged pages proved", proved));
    Ok(())
}

fn compare(pages: &[PageBytes], model: &Model, xacts: &Xacts, counts: &mut Counts) -> Result<(), Fault> {
    let committed = || model.rows().filter(|(_, row)| row.is_committed(xacts));
    for (tid, row) in committed() {
        if stored(pages, tid).is_none_or(|found| found.row.body() != &*row.body) {
            return Err(Fault::LostRow(tid));
        }
    }
    for (tid, row) in committed() {
        let Role::Patch(expected) = &row.role else { continue };
        let data = |tid| chunk_data(stored(pages, tid).unwrap().row.body());
        let patch = Patch::parse(data(tid)).unwrap();
        let Some((base, _)) = model.base(patch.base().value_id, xacts) else { continue };
        let mut value = vec![0; patch.result_len()];
        if patch.apply(data(base), &mut value).is_err() || value != **expected {
            return Err(Fault::LostRow(tid));
        }
        counts.add("patched values read back", true);
    }

    let mut lines_in_use = 0;
    for (block, bytes) in (0..).zip(&pages[..BLOCKS]) {
        // Redo clears a map page whose checksum fails, and clear bits are safe.
        let (marks, bits) = (model.marks[block as usize], map::bits(&pages[MAP], block));
        if bits & !marks != 0 || page::has_flag(bytes, Flag::AllVisible) != (marks != 0) {
            return Err(Fault::Other(format!(
                "block {block} has the wrong flag, or {bits} in the map for {marks}"
            )));
        }
        counts.add("marks in the map recovered", bits != 0);
        lines_in_use += page(block, bytes, model, xacts)
            .map_err(|error| Fault::Other(format!("block {block}: {error}")))?;
    }
    if lines_in_use == model.slots().count() { Ok(()) } else { Err(Fault::Other("a line is missing".into())) }
}

/// Returns how many lines are in use.
fn page(
    block: Block,
    bytes: &PageBytes,
    model: &Model,
    xacts: &Xacts,
) -> Result<usize, Box<dyn std::error::Error>> {
    let page = Page::new(bytes)?;
    Space::exact(&page)?;
    let mut in_use = 0;
    for line in 1..=page.lines() {
        let (pointer, expected) = (page.pointer(line), model.slot(Tid { block, line }));
        let right = match (page.row(line)?, expected) {
            (Some(found), Some(Slot::Row(version))) => matches(&found, version, xacts),
            (_, Some(Slot::Row(_))) => false,
            (_, Some(Slot::Redirect(to))) => pointer == Pointer::Redirect(*to),
            (_, Some(Slot::Dead)) => pointer == Pointer::Dead,
            (_, None) => pointer == Pointer::Unused,
        };
        if !right {
            let header = page.row(line)?.map(|found| found.row.header());
            return Err(format!("line {line} is {pointer:?} with {header:?}, not {expected:?}").into());
        }
        in_use += usize::from(expected.is_some());
    }
    page.check_digest()?;
    Ok(in_use)
}

/// Recovers once more, with one bit flipped on a page that redo changes and so gives a new checksum. The page
/// must come out right, or its first reader must notice (R10).
pub fn bit_rot(server: &mut Server<'_>, wreck: &Wreck) -> Result<(), Fault> {
    let block = server.rng.below(BLOCKS);
    let changes = wreck
        .log
        .iter()
        .filter_map(|entry| if let Entry::Change(change) = entry { Some(change) } else { None });
    if changes.flat_map(|change| change.named()).all(|named| named.index != block) {
        return Ok(());
    }
    let rows: Vec<_> =
        Page::new(&server.pages[block]).unwrap().rows().flatten().map(|row| row.offset.get()).collect();
    let at = match (server.rng.below(4), server.rng.pick(&rows)) {
        (0, _) => server.rng.below(64),
        (1 | 2, Some(row)) => row + server.rng.below(HEADER_SIZE),
        _ => server.rng.below(PAGE_SIZE),
    };
    let mut disk = wreck.disk.clone();
    Rc::make_mut(&mut disk[block].bytes)[at] ^= 1 << server.rng.below(8);
    disk[block].intact = false;

    let (log, crashes) = ((wreck.redo + 1, &wreck.log[..]), server.rng.below(2));
    let mut pages = recover(server.setup, disk, log, crashes, &mut server.rng, &mut Counts::default())?;
    let reported = prove(&mut pages[block]).is_err();
    let missed =
        !reported && self::pages(&mut pages, &server.model, &server.xacts, &mut Counts::default()).is_err();
    server.counts.add("flips that were reported", reported);
    server.counts.add("flips that did no harm", !reported && !missed);
    server.counts.add("flips that the digest missed", missed);
    Ok(())
}
