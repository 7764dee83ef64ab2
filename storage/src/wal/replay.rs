//! Redo. It never skips a record (R1), and never fails on a page that is torn or missing (R5).
//!
//! Pages in heap form are the exception to both: images protect them, and core reads them as it does heap's.

use super::Buffer;
use super::apply::{Origin, apply, end_old_version};
use super::record::{Logged, Record, RecordError, block};
use super::repair::{self, Found};
use crate::ids::{Block, Lsn, Xid};
use crate::page::map::MapChange;
use crate::page::space::{Reserve, Space};
use crate::page::{self, Editor, Form, PAGE_SIZE, Page, PageMut, REPAIRED, at};

/// One of a record's block references.
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub id: u8,
    pub block: Block,
    pub data: &'a [u8],
    pub initialises: bool,
    /// An image that is there only for `wal_consistency_checking` does not count.
    pub has_image: bool,
}

/// The record that is being replayed.
pub struct Entry<'a> {
    pub info: u8,
    pub xid: Xid,
    pub end: Lsn,
    /// By ID.
    pub blocks: [Option<Reference<'a>>; 4],
}

/// The buffers and files of a server in recovery. Blocks are named by their ID in the record.
pub trait Recovery {
    type Buffer: Buffer;

    /// Waits for, or cancels, the standby queries that do not see `horizon` yet.
    fn resolve_conflicts(&mut self, horizon: Xid);
    /// Locks a block, which is added to its file if need be. One that was not cached comes as zeros.
    fn lock(&mut self, id: u8, cleanup: bool) -> Self::Buffer;
    /// Fills the buffer with the block as it is on disk.
    fn read(&mut self, id: u8, buffer: &mut Self::Buffer) -> Found;
    fn restore_image(&mut self, id: u8, buffer: &mut Self::Buffer);
    /// Locks a block as heap's redo does. There is none if it is missing, or its LSN says that it has the record.
    fn lock_unless_done(&mut self, id: u8, cleanup: bool) -> Option<Self::Buffer>;
    /// Whether a page that is cached with this LSN may be as it came from disk, with no checksum to vouch for it.
    fn is_unchecked(&mut self, lsn: Lsn) -> bool;
    /// A page has had changes up to `lsn`, which is past the record.
    fn saw_later(&mut self, lsn: Lsn);
    /// Tells the free space map of the main block. No buffer is locked.
    fn record_free_space(&mut self, free: usize);
}

/// A locked table page.
struct Ready<B> {
    buffer: B,
    form: Form,
    digest: Option<u16>,
    /// It came from the record's image, so it already has the record's changes.
    restored: bool,
}

pub fn replay<R: Recovery>(recovery: &mut R, entry: &Entry<'_>) -> Result<(), RecordError> {
    let [main_block, old_block, map_blocks @ ..] = entry.blocks;
    let main_block = main_block.ok_or(RecordError::Length)?;
    let logged = Logged::parse(entry.info, main_block.data)?;
    let (record, origin) =
        (&logged.record, Origin { xid: entry.xid, block: main_block.block, ..Origin::default() });
    // R7.
    if let Record::Cleanup(cleanup) = record
        && cleanup.horizon.is_valid()
    {
        recovery.resolve_conflicts(cleanup.horizon);
    }

    // No standby query locks two table pages at once, so any order will do.
    let mut main =
        ready(recovery, entry, main_block, (logged.form, logged.digest), record.needs_cleanup_lock());
    let mut old = match old_block {
        Some(block) => ready(recovery, entry, block, logged.of_old_page(block.data)?, false),
        None => None,
    };
    if let Some(main) = main.as_mut().filter(|main| !main.restored) {
        // Only a page in heap form can be absent, and no delta reads from one.
        let source = old_block.map(|_| old.as_ref().map_or(&[0; PAGE_SIZE], |old| old.buffer.bytes()));
        apply(record, origin, &mut main.editor(), source)?;
        // R10: what is copied from a page in doubt is in doubt too.
        let copies = matches!(record, Record::Update(update) if update.uses_old);
        if copies && source.is_some_and(|source| source[at::LOCAL_FLAGS] & REPAIRED != 0) {
            repair::flag(main.buffer.bytes_mut());
        }
    }
    if let (Some(old), Record::Update(update)) = (old.as_mut().filter(|old| !old.restored), record) {
        end_old_version(update, origin, &mut old.editor())?;
    }
    let mut pages = [main, old];
    for map_block in map_blocks.into_iter().flatten() {
        change_map(recovery, entry, map_block, &mut pages)?;
    }

    let [main, old] = pages.map(|page| page.map(|page| page.finish(entry.end)));
    let free = main.as_ref().and_then(|main| free_space(entry, record, Page::new(main.bytes()).ok()?));
    drop((main, old));
    free.inspect(|&free| recovery.record_free_space(free));
    Ok(())
}

#[inline]
fn ready<R: Recovery>(
    recovery: &mut R,
    entry: &Entry<'_>,
    block: Reference<'_>,
    (form, digest): (Form, Option<u16>),
    cleanup: bool,
) -> Option<Ready<R::Buffer>> {
    let ready = |buffer| Some(Ready { buffer, form, digest, restored: block.has_image });
    if form == Form::Heap && !block.has_image && !block.initialises {
        return recovery.lock_unless_done(block.id, cleanup).and_then(ready);
    }
    let mut buffer = recovery.lock(block.id, cleanup);
    if block.has_image {
        recovery.restore_image(block.id, &mut buffer);
    } else if block.initialises {
        PageMut(buffer.bytes_mut()).init(form);
    } else {
        if page::is_zero(buffer.bytes()) {
            let found = recovery.read(block.id, &mut buffer);
            repair::admit(buffer.bytes_mut(), found);
        }
        // R11: the LSN goes back to the record's, so the flag is what remains of the page's later changes.
        let lsn = page::lsn(buffer.bytes());
        if lsn > entry.end {
            recovery.saw_later(lsn);
        }
        if lsn > entry.end || recovery.is_unchecked(lsn) {
            repair::flag(buffer.bytes_mut());
        }
    }
    ready(buffer)
}

impl<B: Buffer> Ready<B> {
    #[inline]
    fn editor(&mut self) -> Editor<'_> {
        Editor::blind(self.buffer.bytes_mut(), self.form)
    }

    #[inline]
    fn finish(mut self, end: Lsn) -> B {
        if let Some(digest) = self.digest {
            PageMut(self.buffer.bytes_mut()).seal(self.form, digest);
        }
        stamp(&mut self.buffer, end);
        self.buffer
    }
}

/// A later LSN that the page had is not kept: it may be damage, and writing the page would ask for WAL that
/// has not been replayed.
#[inline]
fn stamp(buffer: &mut impl Buffer, end: Lsn) {
    PageMut(buffer.bytes_mut()).set_lsn(end);
    buffer.mark_dirty();
}

/// R8. Both the bits and the flag are absolute, so a page from an image is none the worse for them.
fn change_map<R: Recovery>(
    recovery: &mut R,
    entry: &Entry<'_>,
    block: Reference<'_>,
    pages: &mut [Option<Ready<R::Buffer>>; 2],
) -> Result<(), RecordError> {
    let mut map = recovery.lock(block.id, false);
    if block.has_image {
        recovery.restore_image(block.id, &mut map);
    } else if page::is_zero(map.bytes()) {
        let found = recovery.read(block.id, &mut map);
        repair::admit_map(map.bytes_mut(), found);
    }
    if !block.has_image && page::lsn(map.bytes()) > entry.end {
        recovery.saw_later(page::lsn(map.bytes()));
    }
    for &byte in block.data {
        let (change, of_old_page) = MapChange::decode(byte).ok_or(RecordError::UnknownFlag)?;
        let id = usize::from(if of_old_page { block::OLD } else { block::MAIN });
        change.apply_to_map(map.bytes_mut(), entry.blocks[id].ok_or(RecordError::Length)?.block);
        if let Some(page) = &mut pages[id] {
            change.apply_to_page(page.buffer.bytes_mut());
        }
    }
    stamp(&mut map, entry.end);
    Ok(())
}

/// The free space map is not logged. After a promotion it should offer what vacuum has freed, and not what new
/// rows have taken since.
fn free_space(entry: &Entry<'_>, record: &Record<'_>, page: Page<'_>) -> Option<usize> {
    let [_, old, map, _] = entry.blocks;
    let len = match record {
        Record::Cleanup(cleanup) if cleanup.lines.is_some() || map.is_some() => None,
        Record::Insert(insert) => Some(insert.rows().next()?.ok()?.len),
        Record::Update(update) if old.is_some() => Some(update.new.len),
        _ => return None,
    };
    let full = len.map_or(usize::MAX, |len| Reserve::OneRow.needed(2 * len).max(PAGE_SIZE / 5));
    (page.gap() < full)
        .then(|| Space::of(&page).ok())?
        .map(|space| space.advertised())
        .filter(|&free| free < full)
}
