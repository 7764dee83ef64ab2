//! Replays that only a failover brings about. The random runs seldom meet them.

use crate::disk::{DiskPage, ZEROS};
use crate::redo::{self, Entry, Locked, Named};
use crate::rng::Rng;
use crate::support::sheet::{Sheet, header, noise};
use crate::support::xacts::Xacts;
use crate::{Counts, Setup};
use std::rc::Rc;
use wal_delta_storage::delta::Encoder;
use wal_delta_storage::ids::{Lsn, Xid};
use wal_delta_storage::mvcc::fresh::Epoch;
use wal_delta_storage::page::space::Space;
use wal_delta_storage::page::{self, Page, PageBytes};
use wal_delta_storage::row::{HEADER_SIZE, Xmax};
use wal_delta_storage::wal::record::{Basis, Kind, UpdatePlan};
use wal_delta_storage::wal::write::{Blocks, Change, Conditions, Image, Log, Pages};

const XID: Xid = Xid(12);
/// The redo pointer of a checkpoint that is complete.
const REDO: Lsn = 2;

impl<'p> Log<Locked<&'p mut PageBytes>> for Vec<Entry> {
    fn insert(&mut self, _: Kind, info: u8, blocks: &Blocks<'_, Locked<&'p mut PageBytes>>, _: &[u8]) -> Lsn {
        let blocks = std::array::from_fn(|id| {
            let block = blocks.get(id)?.as_ref()?;
            Some(Named::of(block, block.image == Image::Always))
        });
        self.push(Entry::Change(Rc::new(redo::Change { info, xid: XID, blocks })));
        REDO + self.len() as Lsn
    }

    fn redo_pointer(&mut self) -> Lsn {
        REDO
    }
}

/// The main page is block 0, and the old one block 1.
fn write(change: Change<'_>, main: &mut PageBytes, old: Option<&mut PageBytes>) -> Vec<Entry> {
    let lock = |index, page| Locked { index, page, dirty: false };
    let mut pages = Pages { main: lock(0, main), old: old.map(|page| lock(1, page)), maps: [None, None] };
    let (conditions, mut log) = (Conditions { logged: true, ..Conditions::default() }, Vec::new());
    change.check(XID, conditions).unwrap().write(&mut log, &mut pages).unwrap();
    log
}

fn assert_main_page_is_proved(disk: &[&PageBytes], log: &[Entry]) {
    let setup = Setup {
        breach: None,
        checksums: false,
        page_images: false,
        converts: false,
        row_size: 0,
        checkpoint_distance: 0,
    };
    let disk = disk.iter().map(|page| DiskPage::written(page)).collect();
    let pages = redo::recover(setup, disk, (REDO + 1, log), 0, &mut Rng(0), &mut Counts::default()).unwrap();
    assert_eq!(Page::new(&pages[0]).unwrap().check_digest(), Ok(()));
}

/// A standby is promoted with a delta as its last record. It later reuses the source's place, while the failed
/// version stays on the other page. A rewound server then replays that delta from the checkpoint before it.
#[test]
fn a_delta_from_another_page_needs_no_later_record() {
    let (mut main, mut old, mut reused, mut body) = (Sheet::new(), Sheet::new(), Sheet::new(), noise(1, 200));
    main.insert(9, &noise(2, 200)).unwrap();
    reused.insert(13, &noise(3, 200)).unwrap();
    let line = old.insert(10, &body).unwrap();
    body[100] ^= 1;
    let plan = UpdatePlan {
        xid: XID,
        old: old.row(line),
        old_xmax: Xmax::writer(XID, false),
        basis: Basis::Fresh,
        anchors: &[],
        block: 0,
        place: Space::of(&main.page()).unwrap().take(&main.page(), HEADER_SIZE + body.len()).unwrap(),
        header: header(XID.0),
        body: &body,
        new_xmax: Xmax::NONE,
        heap_only: false,
        decoded: false,
    };
    let mut payload = Vec::new();
    assert_eq!(plan.encode(&mut Encoder::default(), &mut payload), Kind::Delta);
    let epoch = Epoch { redo: REDO - 1, first_xid: Xid(10) };
    let change = Change { epoch, body: &body, ..Change::new(Kind::Delta, &payload) };
    let log = write(change, &mut main.bytes, Some(&mut old.bytes));
    assert_main_page_is_proved(&[&main.bytes, &reused.bytes], &log[..1]);
}

/// `pg_rewind` copies the pages that changed after a checkpoint's record, and replay starts at its redo pointer.
/// A page that was emptied between the two may have been cut off since, and added again.
#[test]
fn the_record_that_empties_a_page_replays_on_zeros() {
    for rows in 1..=2 {
        let mut sheet = Sheet::new();
        for seed in 0..rows {
            let line = sheet.insert(10, &noise(seed, 200)).unwrap();
            sheet.delete(11, line);
        }
        sheet.prune(&Xacts::default(), 12, true);
        let mut page = *sheet.bytes;
        sheet.prune(&Xacts::default(), 12, false);
        let log = write(Change::new(Kind::Cleanup, sheet.last_payload()), &mut page, None);
        assert!(page::is_vacant(&page));
        assert_main_page_is_proved(&[&ZEROS], &log);
    }
}
