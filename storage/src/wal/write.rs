//! The one way in which a page changes: apply a record, log it, and look for a racing checkpoint.

use super::Buffer;
use super::apply::{Origin, Unlogged, apply, end_old_version};
use super::record::{Kind, Moved, Record, RecordError, Restate, block};
use crate::ids::{Block, Lsn, Xid};
use crate::mvcc::fresh::Epoch;
use crate::page::map::{self, MapChange};
use crate::page::{self, Editor, Form, PageBytes, PageMut};
use crate::word;

/// The write-ahead log, as a backend in a critical section sees it.
pub trait Log<B> {
    /// Appends a record, and returns where it ends. `logical` is its main data.
    fn insert(&mut self, kind: Kind, info: u8, blocks: &Blocks<'_, B>, logical: &[u8]) -> Lsn;
    /// That of the latest checkpoint to have begun.
    fn redo_pointer(&mut self) -> Lsn;
}

/// When a record carries an image of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    Never,
    /// At the page's first change after a checkpoint, as heap's records do.
    AfterCheckpoint,
    Always,
    /// Never, and redo starts from an empty page.
    Initialises,
}

/// A page that a record names. Its ID is its place in the list.
pub struct BlockRef<'a, B> {
    pub buffer: &'a B,
    pub image: Image,
    /// Whether the space between `pd_lower` and `pd_upper` is unused, which a map page's is not.
    pub has_gap: bool,
    pub data: [&'a [u8]; 2],
}

pub type Blocks<'a, B> = [Option<BlockRef<'a, B>>; 4];

/// What holds for a table and its server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    /// Whether the table's changes go to WAL at all.
    pub logged: bool,
    /// Whether every page gets heap's images.
    pub page_images: bool,
    /// Whether the cluster has data checksums. It matters only for a change to the map.
    pub checksums: bool,
}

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
    /// Whether to log an image of the changed page in place of the payload.
    pub as_image: bool,
    /// For an update, the new version's body.
    pub body: &'a [u8],
    /// The form that the main page gets if no line of it is in use.
    pub form_if_vacant: Form,
}

/// The pages of a change. Map pages are locked after table pages, and are those of [`Change::map_blocks`].
pub struct Pages<B> {
    pub main: B,
    /// For an update that leaves its page.
    pub old: Option<B>,
    pub maps: [Option<B>; 2],
}

impl<'a> Change<'a> {
    #[inline]
    pub fn new(kind: Kind, payload: &'a [u8]) -> Change<'a> {
        Change {
            kind,
            payload,
            logical: &[],
            unlogged: Unlogged::default(),
            maps: [None; 2],
            epoch: Epoch::default(),
            image: None,
            as_image: false,
            body: &[],
            form_if_vacant: Form::Current,
        }
    }

    /// For each map page that the change needs, in the order to lock them in, a table block that it covers.
    pub fn map_blocks(&self, main: Block, old: Option<Block>) -> [Option<Block>; 2] {
        match (self.maps[0].and(Some(main)), self.maps[1].and(old)) {
            (Some(a), Some(b)) if map::map_block(a) != map::map_block(b) => [Some(a.min(b)), Some(a.max(b))],
            (a, b) => [a.or(b), None],
        }
    }

    /// Reads the record back, so that one which redo would refuse fails before the critical section.
    #[inline(always)]
    pub fn check(&'a self, xid: Xid, conditions: Conditions) -> Result<Checked<'a>, RecordError> {
        let record = Record::decode(self.kind, self.payload)?;
        let copies = match record {
            Record::Update(update) => update.uses_old && !update.borrowed,
            Record::Cleanup(cleanup) => cleanup.moves().try_fold(false, |copies, moved| {
                moved.map(|moved| copies || matches!(moved, Moved::Copied { .. }))
            })?,
            _ => false,
        };
        Ok(Checked { change: self, record: record.with_body(self.body), xid, conditions, copies })
    }
}

/// A change that is ready for its critical section.
pub struct Checked<'a> {
    change: &'a Change<'a>,
    record: Record<'a>,
    xid: Xid,
    conditions: Conditions,
    /// Whether redo reads a fresh row, as the source of a delta or to move it.
    pub copies: bool,
}

/// What applying a record leaves for the log.
struct Applied {
    initialised: bool,
    /// Those of the main page and of the old one. A page in heap form has none.
    digests: [Option<u16>; 2],
    /// For each map page, its changes as the record carries them.
    map_changes: [([u8; 2], usize); 2],
}

impl Checked<'_> {
    /// An error leaves the pages half changed, so the server must then stop.
    #[inline(always)]
    pub fn write<B: Buffer>(&self, log: &mut impl Log<B>, pages: &mut Pages<B>) -> Result<(), RecordError> {
        let applied = self.apply(pages)?;
        if !self.conditions.logged {
            return Ok(());
        }
        // R3 and R4. The page is dirty by now, so a checkpoint that begins later waits for its lock. An earlier one
        // may be complete, and the log may end before a second record. Only a delta within a page can bear that:
        // whatever frees its source removes the failed version too.
        let stands_alone = self.copies && (self.change.kind == Kind::Cleanup || pages.old.is_some());
        let imaged =
            self.change.image.is_some() || self.change.as_image || stands_alone && self.is_overtaken(log);
        self.log(log, pages, &applied, imaged);
        // R3.
        if self.copies && !imaged && self.is_overtaken(log) {
            self.restate(log, &mut pages.main);
        }
        Ok(())
    }

    #[inline]
    fn is_overtaken<B>(&self, log: &mut impl Log<B>) -> bool {
        !self.change.epoch.covers(log.redo_pointer())
    }

    #[inline(always)]
    fn apply<B: Buffer>(&self, pages: &mut Pages<B>) -> Result<Applied, RecordError> {
        let (change, Pages { main, old, maps }) = (self.change, pages);
        let origin = Origin { xid: self.xid, block: main.block(), unlogged: change.unlogged };
        // Another server may have cut a vacant page off and added it again, or never have had it.
        let initialised = change.image.is_none() && page::is_vacant(main.bytes());
        let mut applied = Applied { initialised, digests: [None; 2], map_changes: Default::default() };

        main.mark_dirty();
        if let Some(image) = change.image {
            *main.bytes_mut() = *image;
        } else if initialised {
            PageMut(main.bytes_mut()).init(change.form_if_vacant);
        }
        let mut page = Editor::new(main.bytes_mut());
        if change.image.is_none() {
            apply(&self.record, origin, &mut page, old.as_ref().map(B::bytes))?;
        }
        change.maps[0].inspect(|map| map.apply_to_page(page.page.0));
        applied.digests[0] = page.finish();

        if let (Some(old), Record::Update(update)) = (old.as_mut(), &self.record) {
            old.mark_dirty();
            let mut page = Editor::new(old.bytes_mut());
            end_old_version(update, origin, &mut page)?;
            change.maps[1].inspect(|map| map.apply_to_page(page.page.0));
            applied.digests[1] = page.finish();
        }
        if maps[0].is_some() {
            // Lending a part of `pages` to a call would keep all of it out of registers.
            let (mut taken, blocks) =
                (std::mem::take(maps), [Some(origin.block), old.as_ref().map(B::block)]);
            applied.map_changes = change_maps(change.maps, blocks, &mut taken);
            *maps = taken;
        }
        Ok(applied)
    }

    /// R5: no image, unless the page has no digest to prove its repair with.
    #[inline]
    fn image_for(&self, digest: Option<u16>) -> Image {
        if self.conditions.page_images || digest.is_none() { Image::AfterCheckpoint } else { Image::Never }
    }

    /// R8: without checksums nothing would show a damaged map page, so setting bits logs heap's image.
    #[inline]
    fn image_for_maps(&self) -> Image {
        let Conditions { page_images, checksums, .. } = self.conditions;
        let sets = self.change.maps[0].is_some_and(MapChange::sets_bits);
        if page_images || sets && !checksums { Image::AfterCheckpoint } else { Image::Never }
    }

    #[inline(always)]
    fn log<B: Buffer>(&self, log: &mut impl Log<B>, pages: &mut Pages<B>, applied: &Applied, imaged: bool) {
        let (Change { kind, payload, logical, .. }, [digest, old_digest]) = (*self.change, applied.digests);
        let (kind, payload) = if self.change.as_image { (Kind::Image, &[][..]) } else { (kind, payload) };
        let image = match () {
            () if imaged => Image::Always,
            () if applied.initialised => Image::Initialises,
            () => self.image_for(digest),
        };
        let (info, tail, tail_len) = kind.envelope(digest);
        let mut room = [0; JOINED_SIZE];
        let data = joined(payload, &tail, tail_len, &mut room);
        let old_data = old_digest.map(u16::to_le_bytes);
        let map_image = self.image_for_maps();
        const { assert!(matches!((block::MAIN, block::OLD, block::MAPS), (0, 1, [2, 3]))) };
        let blocks = [
            Some(BlockRef { buffer: &pages.main, image, has_gap: true, data }),
            pages.old.as_ref().map(|buffer| BlockRef {
                buffer,
                image: self.image_for(old_digest),
                has_gap: true,
                data: [old_data.as_ref().map_or(&[], |data| data), &[]],
            }),
            map_block(&pages.maps[0], &applied.map_changes[0], map_image),
            map_block(&pages.maps[1], &applied.map_changes[1], map_image),
        ];
        let end = log.insert(kind, info, &blocks, logical);
        let stamp = |buffer: &mut B| PageMut(buffer.bytes_mut()).set_lsn(end);
        stamp(&mut pages.main);
        pages.old.as_mut().map(stamp);
        pages.maps[0].as_mut().map(stamp);
        pages.maps[1].as_mut().map(stamp);
    }

    /// A checkpoint began after a source was found fresh, so a replay may start between the source's
    /// record and the one that reads it. This record puts right whatever that one then makes: after a
    /// delta it has the new row's body, and after a move, the page.
    #[inline(always)]
    fn restate<B: Buffer>(&self, log: &mut impl Log<B>, main: &mut B) {
        let place;
        let (kind, image, data) = if let Record::Update(update) = self.record {
            let image = if self.conditions.page_images { Image::AfterCheckpoint } else { Image::Never };
            place = Restate { offset: update.new.offset, body: self.change.body }.parts().0;
            (Kind::Restate, image, [&place[..], self.change.body])
        } else {
            (Kind::Image, Image::Always, [&[][..]; 2])
        };
        let block = BlockRef { buffer: &*main, image, has_gap: true, data };
        let end = log.insert(kind, kind.info(), &[Some(block), None, None, None], &[]);
        PageMut(main.bytes_mut()).set_lsn(end);
    }
}

#[inline]
fn map_block<'a, B>(
    buffer: &'a Option<B>,
    changes: &'a ([u8; 2], usize),
    image: Image,
) -> Option<BlockRef<'a, B>> {
    Some(BlockRef { buffer: buffer.as_ref()?, image, has_gap: false, data: [&changes.0[..changes.1], &[]] })
}

/// Copying this many bytes costs less than the log's handling of one more part.
const JOINED_SIZE: usize = 128;

/// A payload and the first `len` bytes of `tail`, as one part if they fit in `room`.
#[inline]
fn joined<'a>(payload: &'a [u8], tail: &'a [u8; 2], len: usize, room: &'a mut [u8]) -> [&'a [u8]; 2] {
    let Some(whole) = room.get_mut(..payload.len() + tail.len()) else { return [payload, &tail[..len]] };
    let (front, back) = whole.split_at_mut(payload.len());
    word::copy(payload, front);
    back.copy_from_slice(tail);
    [&whole[..payload.len() + len], &[]]
}

/// `blocks` are the main page and the old one.
#[inline(never)]
fn change_maps<B: Buffer>(
    changes: [Option<MapChange>; 2],
    blocks: [Option<Block>; 2],
    maps: &mut [Option<B>; 2],
) -> [([u8; 2], usize); 2] {
    maps.each_mut().map(|buffer| {
        let (mut bytes, mut count) = ([0; 2], 0);
        for (at, block) in blocks.into_iter().enumerate() {
            if let (Some(buffer), Some(block), Some(change)) = (buffer.as_mut(), block, changes[at])
                && map::map_block(block) == buffer.block()
            {
                buffer.mark_dirty();
                change.apply_to_map(buffer.bytes_mut(), block);
                bytes[count] = change.encode(at == 1);
                count += 1;
            }
        }
        (bytes, count)
    })
}
