//! Compares recovered pages with the model.

use crate::model::{Model, Role, Slot, Version};
use crate::redo::{Entry, recover};
use crate::server::{Server, Wreck};
use crate::support::xacts::Xacts;
use crate::toast::chunk_data;
use crate::{Counts, Fault};
use std::rc::Rc;
use wal_delta_storage::ids::{Block, Tid};
use wal_delta_storage::mvcc::visibility::Judge;
use wal_delta_storage::page::space::Space;
use wal_delta_storage::page::{Damage, Page, PageBytes, Pointer, Stored};
use wal_delta_storage::row::{HEADER_SIZE, info2};
use wal_delta_storage::toast::patch::Patch;

fn stored(pages: &[PageBytes], tid: Tid) -> Option<Stored<'_>> {
    Page::new(&pages[tid.block as usize]).ok()?.row(tid.line).ok()?
}

fn matches(found: &Stored<'_>, expected: &Version, xacts: &Xacts) -> bool {
    let header = found.row.header();
    found.row.body() == &*expected.body
        && (header.raw_xmin, header.is_frozen(), header.xmax())
            == (expected.xmin, expected.frozen, expected.xmax)
        && expected.next.is_none_or(|next| next == header.ctid)
        && header.is_heap_only() == expected.heap_only
        && (header.infomask2 & info2::HOT_UPDATED != 0) == expected.hot_updated
        && Judge::new(xacts, &header).visible_now() == expected.is_committed(xacts)
}

/// No transaction is running.
pub fn pages(pages: &[PageBytes], model: &Model, xacts: &Xacts, counts: &mut Counts) -> Result<(), Fault> {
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
    for (block, bytes) in (0..).zip(pages) {
        lines_in_use += page(block, bytes, model, xacts)
            .map_err(|error| Fault::Other(format!("block {block}: {error}")))?;
    }
    if lines_in_use == model.slots().count() { Ok(()) } else { Err(Fault::Other("a line is missing".into())) }
}

/// Returns how many lines are in use. A digest that fails here would be a false alarm (R10).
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

/// Recovers once more, with one bit flipped in a row that no record rewrites, on a page that redo
/// changes and so gives a new checksum. The first reader must notice (R10).
pub fn bit_rot(server: &mut Server<'_>, wreck: &Wreck, recovered: &[PageBytes]) -> Result<(), Fault> {
    let changes = wreck
        .log
        .iter()
        .filter_map(|entry| if let Entry::Change(change) = entry { Some(change) } else { None });
    let named: Vec<_> = changes.flat_map(|change| change.named()).collect();
    let is_patched_up = |block| {
        let mut own = named.iter().filter(|named| named.block == block).peekable();
        own.peek().is_some() && own.all(|named| !named.init && named.image.is_none())
    };
    let untouched = server
        .model
        .rows()
        .filter(|(tid, row)| row.written <= wreck.redo && row.xmin.is_valid() && is_patched_up(tid.block));
    let Some(&tid) = server.rng.pick(&untouched.map(|(tid, _)| tid).collect::<Vec<_>>()) else {
        return Ok(());
    };

    let row = stored(recovered, tid).unwrap();
    let within_xmin = server.rng.one_in(8);
    let at =
        if within_xmin { server.rng.below(4) } else { HEADER_SIZE + server.rng.below(row.row.body().len()) };
    let mut disk = wreck.disk.clone();
    let victim = &mut disk[tid.block as usize];
    Rc::make_mut(&mut victim.bytes)[row.offset.get() + at] ^= 1 << server.rng.below(8);
    victim.intact = false;

    let (log, crashes) = ((wreck.redo + 1, &wreck.log[..]), server.rng.below(2));
    let pages = recover(server.setup, disk, log, crashes, &mut server.rng, &mut Counts::default())?;
    let page = Page::new(&pages[tid.block as usize]).unwrap();
    if !page.is_repaired() {
        return Err(Fault::Other(format!("the page of rotten row {tid} is not flagged")));
    }
    server.counts.add("bits flipped", true);
    server.counts.add("flips that the digest missed", page.check_digest() != Err(Damage::Digest));
    Ok(())
}
