//! The server's side of replay. [`storage::wal::replay`] has the steps.

use super::{standby, unreadable};
use crate::counters::{self, Event};
use crate::pg::runtime::error::{Code, Level, Report};
use crate::pg::wal::recovery::{self, RedoBuffer, ReplayedBlock, Replaying};
use crate::pg::wal::xlog;
use storage::ids::{Block, Lsn, Xid};
use storage::page::PageBytes;
use storage::wal::record::{RecordError, block};
use storage::wal::repair::Found;
use storage::wal::replay::{self, Entry, Recovery};

pub fn replay(replaying: Replaying<'_>) {
    let record = replaying.record();
    let blocks = std::array::from_fn(|id| replaying.block(id as u8).map(ReplayedBlock::reference));
    let entry = Entry { info: record.info(), xid: record.xid(), end: record.end(), blocks };
    replay::replay(&mut Startup(replaying), &entry).unwrap_or_else(|error| unreadable(error));
}

struct Startup<'a>(Replaying<'a>);

impl Startup<'_> {
    fn block(&self, id: u8) -> ReplayedBlock<'_> {
        self.0.block(id).unwrap_or_else(|| unreadable(RecordError::Length))
    }
}

impl Recovery for Startup<'_> {
    type Buffer = RedoBuffer;

    fn resolve_conflicts(&mut self, horizon: Xid) {
        self.block(block::MAIN).resolve_conflicts(horizon);
    }

    fn lock(&mut self, id: u8, cleanup: bool) -> RedoBuffer {
        self.block(id).lock(cleanup)
    }

    fn read(&mut self, id: u8, buffer: &mut RedoBuffer) -> Found {
        let block = self.block(id);
        let found = block.read(buffer);
        match found {
            Found::Missing if block.is_map() => block.announce_growth(),
            Found::Missing => tell_of_repair(block, Event::PageCreated, "is missing"),
            Found::BadChecksum if !block.is_map() => {
                tell_of_repair(block, Event::PageRepaired, "has a bad checksum")
            }
            _ => {}
        }
        found
    }

    fn restore_image(&mut self, id: u8, buffer: &mut RedoBuffer) {
        self.block(id).restore_image(buffer);
    }

    fn lock_unless_done(&mut self, id: u8, cleanup: bool) -> Option<RedoBuffer> {
        self.block(id).lock_unless_done(cleanup)
    }

    /// A standby's reader may have fetched the page. Heap's first record since the checkpoint would replace it.
    fn is_unchecked(&mut self, lsn: Lsn) -> bool {
        !xlog::checksums_enabled() && lsn <= xlog::redo_pointer()
    }

    fn saw_later(&mut self, lsn: Lsn) {
        standby::note_page_lsn(lsn);
    }

    fn record_free_space(&mut self, free: usize) {
        self.block(block::MAIN).record_free_space(free);
    }
}

#[cold]
pub fn tell_of_repair(block: ReplayedBlock<'_>, event: Event, fault: &str) {
    counters::note(event);
    let message = format!("wal_delta is repairing {}, which {fault}", block.name());
    Report::new(Code::ERRCODE_SUCCESSFUL_COMPLETION, message).emit(Level::Log);
}

/// Hides what may rightly differ from the primary's page. While pages may be mid-replay, that is all of it.
pub fn mask(page: &mut PageBytes, block: Block) {
    if !recovery::reached_consistency() || standby::has_pages_ahead() {
        page.fill(0);
    } else {
        storage::wal::mask::mask(page, block);
    }
}
