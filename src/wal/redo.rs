//! Replay. It never skips a record, and never fails on a page that is torn or missing.

use super::{parse, standby, unreadable};
use crate::counters::{self, Event};
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::runtime::memory::BackendLocal;
use crate::pg::wal::redo::{self, Decoded, DecodedBlock, RedoBuffer};
use storage::ids::{Block, Lsn};
use storage::page::map::MapChange;
use storage::page::space::Space;
use storage::page::{self, Page, PageBytes, PageMut};
use storage::wal::apply::{Target, Unlogged, apply};
use storage::wal::record::{Record, RecordError, block};
use storage::wal::repair::{self, Found};

/// Whether redo has cleared a damaged map page, so that maps may rightly differ from the primary's.
static MAP_WAS_RESET: BackendLocal<bool> = BackendLocal::new(false);

/// A locked page that is ready for the record's changes.
struct Ready {
    buffer: RedoBuffer,
    block: Block,
    restored: bool,
}

impl Ready {
    fn target(&mut self) -> Target<'_> {
        Target { block: self.block, restored: self.restored, page: self.buffer.page() }
    }

    fn finish(mut self, end: Lsn) {
        standby::note_page_lsn(repair::stamp(self.buffer.page(), end), end);
        self.buffer.mark_dirty();
    }
}

pub fn replay(decoded: Decoded) {
    let record = parse(&decoded).unwrap_or_else(|error| unreadable(error));
    let main_block = decoded.block(block::MAIN).unwrap_or_else(|| unreadable(RecordError::Length));
    if let Record::Cleanup(cleanup) = record
        && cleanup.horizon.is_valid()
    {
        main_block.resolve_conflicts(cleanup.horizon);
    }

    // No standby query locks two table pages at once, so any order will do.
    let mut main = ready(main_block, record.needs_cleanup_lock(), admit_table_page);
    let mut old = decoded.block(block::OLD).map(|block| ready(block, false, admit_table_page));
    apply(&record, decoded.xid(), Unlogged::default(), main.target(), old.as_mut().map(Ready::target))
        .unwrap_or_else(|error| unreadable(error));
    for map_block in block::MAPS.iter().filter_map(|&id| decoded.block(id)) {
        change_map(map_block, &mut main, old.as_mut(), decoded.end());
    }

    // The free space map is not logged. What vacuum finds is worth having after a promotion.
    let by_vacuum = matches!(record, Record::Cleanup(cleanup) if cleanup.lines.is_some() || decoded.block(block::MAPS[0]).is_some());
    let free = by_vacuum.then(|| Space::of(&Page::new(main.buffer.page()).ok()?).ok()).flatten();
    main.finish(decoded.end());
    if let Some(old) = old {
        old.finish(decoded.end());
    }
    if let Some(space) = free {
        main_block.record_free_space(space.advertised());
    }
}

fn change_map(block: DecodedBlock<'_>, main: &mut Ready, mut old: Option<&mut Ready>, end: Lsn) {
    let mut map = ready(block, false, admit_map_page);
    for &byte in block.data() {
        let (change, of_old_page) =
            MapChange::decode(byte).unwrap_or_else(|| unreadable(RecordError::UnknownFlag));
        let page = match old.as_deref_mut() {
            Some(old) if of_old_page => old,
            _ => &mut *main,
        };
        // Both are absolute, so a page restored from an image is none the worse for them.
        change.apply_to_page(page.buffer.page());
        change.apply_to_map(map.buffer.page(), page.block);
    }
    map.finish(end);
}

fn ready(block: DecodedBlock<'_>, cleanup: bool, admit: fn(DecodedBlock<'_>, &mut PageBytes)) -> Ready {
    let mut buffer = block.lock(cleanup);
    let (page, restored) = (buffer.page(), block.has_image_to_apply());
    if restored {
        block.restore_image(page);
    } else if block.is_initialised() {
        PageMut(page).init();
    } else if page::is_zero(page) {
        block.read_unchecked(page);
        admit(block, page);
    }
    Ready { buffer, block: block.number(), restored }
}

fn admit_table_page(block: DecodedBlock<'_>, page: &mut PageBytes) {
    let (event, fault) = match repair::admit(page, |page| block.checksum_holds(page)) {
        Found::Sound => return,
        Found::BadChecksum => (Event::PageRepaired, "has a bad checksum"),
        Found::Missing => (Event::PageCreated, "is missing"),
    };
    counters::note(event);
    let message = format!(
        "wal_delta is repairing block {} of relation {}, which {fault}",
        block.number(),
        block.file_name()
    );
    Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message).emit(Level::Log);
}

fn admit_map_page(block: DecodedBlock<'_>, page: &mut PageBytes) {
    match repair::admit_map(page, |page| block.checksum_holds(page)) {
        Found::Sound => {}
        Found::BadChecksum => MAP_WAS_RESET.set(true),
        Found::Missing => block.announce_growth(),
    }
}

/// Hides what may rightly differ from the primary's page. Before consistency that is all of it.
pub fn mask(page: &mut PageBytes, block: Block) {
    if !redo::reached_consistency() || MAP_WAS_RESET.get() && storage::wal::mask::is_map_page(page) {
        page.fill(0);
    } else {
        storage::wal::mask::mask(page, block);
    }
}
