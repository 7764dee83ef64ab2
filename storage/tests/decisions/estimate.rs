//! The estimate, on heap records built by hand.

use proptest::prelude::*;
use wal_delta_storage::estimate::{Context, Estimate, HeapBlock, HeapRecord, IndexWal, Manager, Shape};
use wal_delta_storage::ids::{Block, Lsn, Tid, Xid};
use wal_delta_storage::page::PAGE_SIZE;
use wal_delta_storage::row::columns::Layout;

const WIDTH: usize = 400;
const INDEX: IndexWal = IndexWal { records: 100, record_bytes: 6_400, images: 50, image_bytes: 400_000 };

/// A table of an indexed key, a counter, noise, and the counter again.
struct Table {
    estimate: Estimate,
    context: Context,
    lsn: Lsn,
}

/// A row as heap logs it: five bytes of header, one of padding, and the columns.
fn row(key: u8, counter: u8) -> Vec<u8> {
    let noise = (0..WIDTH as u32 - 3).map(|at| (at * at * 31 / 7) as u8);
    [4, 0, 0, 0, 24, 0, key, counter].into_iter().chain(noise).chain([counter]).collect()
}

fn tid(block: Block, line: u16) -> Tid {
    Tid { block, line }
}

impl Table {
    fn new(fillfactor: Option<u8>) -> Table {
        let column = |len: usize, indexed| (Layout { len: len as i16, align: 1 }, indexed);
        let columns = vec![column(1, true), column(1, false), column(WIDTH - 3, false), column(1, false)];
        Table {
            estimate: Estimate::new(Shape { columns, fillfactor, withheld: false }),
            context: Context::default(),
            lsn: 0,
        }
    }

    /// Returns what the record adds to the estimate.
    fn log(&mut self, info: u8, main_data: &[u8], number: Block, data: &[u8], second: Option<Block>) -> u64 {
        self.lsn += 1;
        let before = self.estimate.table_bytes();
        let record = HeapRecord {
            manager: Manager::Heap,
            info,
            lsn: self.lsn,
            xid: Xid(self.lsn as u32 + 2),
            bytes: (44 + main_data.len() + data.len()) as u64,
            main_data,
            first: HeapBlock { number, data, image: None },
            second,
        };
        self.estimate.add_record(&record, &mut self.context);
        self.estimate.table_bytes().saturating_sub(before)
    }

    fn insert(&mut self, at: Tid) -> u64 {
        self.log(0x00, &[at.line as u8, 0, 0], at.block, &row(0, 0), None)
    }

    fn update(&mut self, old: Tid, new: Tid, flags: u8, data: &[u8]) -> u64 {
        let main_data = [0, 0, 0, 0, old.line as u8, 0, 0, flags, 0, 0, 0, 0, new.line as u8, 0];
        let moved = old.block != new.block;
        self.log(if moved { 0x20 } else { 0x40 }, &main_data, new.block, data, moved.then_some(old.block))
    }
}

#[test]
fn a_row_of_any_age_is_a_delta_unless_it_is_decoded() {
    let mut table = Table::new(None);
    assert!(table.insert(tid(0, 1)) > WIDTH as u64);
    assert!(table.update(tid(0, 1), tid(0, 2), 0, &row(0, 1)) <= 72);
    table.context.redo = table.lsn;
    assert!(table.update(tid(0, 2), tid(0, 3), 0, &row(0, 2)) < WIDTH as u64 / 2);
    let for_logical_decoding = 1 << 4;
    assert!(table.update(tid(0, 3), tid(0, 4), for_logical_decoding, &row(0, 3)) > WIDTH as u64);
}

#[test]
fn an_image_makes_its_rows_stale() {
    let mut table = Table::new(None);
    table.insert(tid(0, 1));
    table.estimate.add_image(0, &[0; PAGE_SIZE]);
    assert!(table.update(tid(0, 1), tid(0, 2), 0, &row(0, 1)) > WIDTH as u64);
}

#[test]
fn a_row_that_wal_never_showed_counts_at_its_full_length() {
    let shares_suffix = 1 << 6;
    let [low, high] = (WIDTH as u16 - 2).to_le_bytes();
    let logged = |counter| [low, high, 4, 0, 0, 0, 24, 0, 0, counter];
    let mut table = Table::new(None);
    assert!(table.update(tid(0, 1), tid(0, 2), shares_suffix, &logged(1)) > WIDTH as u64);
    assert!(table.update(tid(0, 2), tid(0, 3), shares_suffix, &logged(2)) <= 72);
}

#[test]
fn index_wal_goes_where_an_update_would_stay_on_its_page() {
    let index_bytes = |fillfactor, key| {
        let mut table = Table::new(fillfactor);
        table.insert(tid(0, 1));
        table.update(tid(0, 1), tid(1, 1), 0, &row(key, 1));
        table.estimate.index_bytes(INDEX)
    };
    let on_heap = INDEX.record_bytes + INDEX.image_bytes;
    assert_eq!(index_bytes(None, 1), on_heap, "the key changes");
    assert_eq!(index_bytes(Some(99), 0), on_heap, "the page is full");
    assert_eq!(index_bytes(Some(100), 0), index_bytes(None, 0), "that fillfactor is to be reset");
    // Half the records go, and with them fewer than half the images.
    assert!((on_heap / 2..on_heap * 3 / 4).contains(&index_bytes(None, 0)));
}

#[test]
fn a_sample_takes_less_memory_and_gives_the_same_estimate() {
    let run = |halvings| {
        let mut table = Table::new(None);
        for block in 0..1000 {
            table.insert(tid(block, 1));
        }
        (0..halvings).for_each(|_| table.estimate.halve_memory());
        for block in 0..1000 {
            table.update(tid(block, 1), tid(block, 2), 0, &row(0, 1));
        }
        (table.estimate.table_bytes(), table.estimate.memory_used())
    };
    let (whole, sampled) = (run(0), run(3));
    assert_eq!(sampled.0, whole.0);
    assert!((whole.1 / 9..whole.1 / 7).contains(&sampled.1), "{} of {}", sampled.1, whole.1);
    assert_eq!(run(40).1, 0);
}

fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop_oneof![0..3u8, Just(24), Just(0x60), any::<u8>()], 0..most)
}

proptest! {
    #[test]
    fn any_records_are_safe(records in prop::collection::vec((any::<(bool, bool, u8)>(), bytes(24), bytes(60)), 1..20)) {
        let mut table = Table::new(None);
        for ((second_manager, has_image, info), main_data, data) in &records {
            let image = std::array::from_fn(|at| data.get(at % 64).copied().unwrap_or(0));
            if *has_image {
                table.estimate.add_image(0, &image);
            }
            let record = HeapRecord {
                manager: if *second_manager { Manager::Heap2 } else { Manager::Heap },
                info: *info,
                lsn: 1,
                xid: Xid(3),
                bytes: 64,
                main_data,
                first: HeapBlock { number: 0, data, image: has_image.then_some(&image) },
                second: (info & 1 == 1).then_some(1),
            };
            table.estimate.add_record(&record, &mut table.context);
        }
        prop_assert!(table.estimate.index_bytes(INDEX) < 100 * INDEX.image_bytes);
    }
}
