//! The callbacks of bitmap and analyze scans, whose signatures differ between majors.

use super::scans::{Kind, Scan};
use crate::pg::buffer::Pin;
use crate::pg::runtime::error::{Report, boundary};
use crate::pg::runtime::stats;
use crate::pg::scan::BitmapPage;
use crate::pg::sys;
use crate::pg::tuple::slot::Slot;
use crate::scan::page_rows::PageRows;
use storage::page::MAX_LINES;

pub fn install(routine: &mut sys::TableAmRoutine) {
    routine.scan_analyze_next_block = Some(next_page_to_analyze);
    routine.scan_analyze_next_tuple = Some(next_row_to_analyze);
    routine.scan_bitmap_next_tuple = Some(bitmap::next_row);
    #[cfg(not(feature = "pg18"))]
    (routine.scan_bitmap_next_block = Some(bitmap::next_page));
}

pub(super) struct Chosen {
    rows: PageRows,
    /// Dead rows of the current page that ANALYZE has not been told of.
    dead: u32,
    pages: bitmap::Pages,
}

impl Chosen {
    pub fn new(scan: &mut Scan) -> Chosen {
        Chosen { rows: PageRows::default(), dead: 0, pages: bitmap::Pages::new(scan) }
    }

    pub fn restart(&mut self) {
        self.rows.release();
        self.pages.restart();
    }
}

impl Scan {
    #[inline]
    fn chosen(&mut self) -> &mut Chosen {
        match &mut self.kind {
            Kind::Chosen(chosen) => chosen,
            _ => Report::internal("scan is not a bitmap or analyze scan").raise(),
        }
    }

    fn take_bitmap_page(&mut self, pin: Pin, mut page: BitmapPage) {
        let (relation, snapshot, mut room) = (self.relation(), self.snapshot(), [0; MAX_LINES as usize]);
        self.chosen().rows.take_indexed(relation, pin, snapshot, page.lines(&mut room));
    }

    #[inline]
    fn next_bitmap_row(&mut self, slot: &mut Slot) -> bool {
        let relation = self.relation();
        let found = self.chosen().rows.advance(relation, slot);
        if found {
            stats::count_fetched(relation);
        }
        found
    }

    fn take_page_to_analyze(&mut self, pin: Pin) -> bool {
        let relation = self.relation();
        let chosen = self.chosen();
        chosen.dead = chosen.rows.take_for_analyze(relation, pin);
        true
    }
}

#[cfg(any(feature = "pg15", feature = "pg16"))]
unsafe extern "C-unwind" fn next_page_to_analyze(
    scan: sys::TableScanDesc,
    block: sys::BlockNumber,
    ring: sys::BufferAccessStrategy,
) -> bool {
    // SAFETY: core passes one of this method's scans, and a valid strategy.
    boundary(|| unsafe {
        let (scan, ring) = (Scan::of(scan), crate::pg::buffer::Strategy::from_raw(ring));
        scan.take_page_to_analyze(Pin::read(scan.relation(), block, ring))
    })
}

#[cfg(not(any(feature = "pg15", feature = "pg16")))]
unsafe extern "C-unwind" fn next_page_to_analyze(
    scan: sys::TableScanDesc,
    stream: *mut sys::ReadStream,
) -> bool {
    // SAFETY: core passes one of this method's scans, and a stream whose buffers come pinned.
    boundary(|| unsafe {
        let buffer = call!(read_stream_next_buffer(stream, std::ptr::null_mut()));
        buffer != 0 && Scan::of(scan).take_page_to_analyze(Pin::from_raw(buffer))
    })
}

unsafe extern "C-unwind" fn next_row_to_analyze(
    scan: sys::TableScanDesc,
    _: sys::TransactionId,
    live: *mut f64,
    dead: *mut f64,
    slot: *mut sys::TupleTableSlot,
) -> bool {
    // SAFETY: core passes one of this method's scans, two counters and a slot of the table.
    boundary(|| unsafe {
        let (scan, slot) = (Scan::of(scan), Slot::from_raw(slot));
        let (relation, chosen) = (scan.relation(), scan.chosen());
        *dead += f64::from(std::mem::take(&mut chosen.dead));
        let found = chosen.rows.advance(relation, slot);
        if found {
            *live += 1.0;
        } else {
            chosen.rows.release();
            slot.clear();
        }
        found
    })
}

/// The executor walks the bitmap, and reads ahead itself.
#[cfg(not(feature = "pg18"))]
mod bitmap {
    use super::{BitmapPage, Pin, Scan, Slot, boundary, sys};
    use crate::pg::buffer::Strategy;
    use crate::scan::order::KnownSize;

    pub struct Pages(KnownSize<'static>);

    impl Pages {
        pub fn new(scan: &mut Scan) -> Pages {
            Pages(KnownSize::of(scan.relation()))
        }

        pub fn restart(&mut self) {
            self.0.refresh();
        }
    }

    pub unsafe extern "C-unwind" fn next_page(
        scan: sys::TableScanDesc,
        page: *mut sys::TBMIterateResult,
    ) -> bool {
        // SAFETY: core passes one of this method's scans, and a page of its bitmap.
        boundary(|| unsafe {
            let (scan, page) = (Scan::of(scan), BitmapPage::from_raw(page));
            scan.chosen().rows.release();
            let exists = scan.chosen().pages.0.contains(page.block());
            if exists {
                scan.take_bitmap_page(Pin::read(scan.relation(), page.block(), Strategy::NONE), page);
            }
            exists
        })
    }

    pub unsafe extern "C-unwind" fn next_row(
        scan: sys::TableScanDesc,
        _: *mut sys::TBMIterateResult,
        slot: *mut sys::TupleTableSlot,
    ) -> bool {
        // SAFETY: core passes one of this method's scans, and a slot of the table.
        boundary(|| unsafe { Scan::of(scan).next_bitmap_row(Slot::from_raw(slot)) })
    }
}

/// The access method walks the bitmap, through a read stream.
#[cfg(feature = "pg18")]
mod bitmap {
    use super::{BitmapPage, Scan, Slot, boundary, sys};
    use crate::pg::buffer::Strategy;
    use crate::pg::buffer::stream::{Pattern, Source, Stream};
    use crate::pg::runtime::error::check_for_interrupts;
    use crate::scan::order::KnownSize;
    use storage::ids::Block;

    struct Bitmap(*mut sys::TBMIterator, KnownSize<'static>);

    impl Source for Bitmap {
        type Note = BitmapPage<'static>;

        fn next_block(&mut self) -> Option<(Block, Self::Note)> {
            // SAFETY: the iterator lies in the scan, and the executor sets it up before the first row.
            let mut pages = std::iter::from_fn(|| unsafe { BitmapPage::next(self.0) });
            pages.find(|page| self.1.contains(page.block())).map(|page| (page.block(), page))
        }
    }

    pub struct Pages(Option<Stream<'static, Bitmap>>);

    impl Pages {
        pub fn new(scan: &mut Scan) -> Pages {
            let (relation, iterator) = (scan.relation(), &raw mut scan.base.st.rs_tbmiterator);
            let bitmap = || Bitmap(iterator, KnownSize::of(relation));
            let stream = || Stream::new(relation, Strategy::NONE, Pattern::Scattered, bitmap());
            Pages((scan.base.rs_flags & sys::ScanOptions::SO_TYPE_BITMAPSCAN != 0).then(stream))
        }

        pub fn restart(&mut self) {
            if let Some(stream) = &mut self.0 {
                stream.reset();
                stream.source().1.refresh();
            }
        }
    }

    pub unsafe extern "C-unwind" fn next_row(
        scan: sys::TableScanDesc,
        slot: *mut sys::TupleTableSlot,
        recheck: *mut bool,
        lossy_pages: *mut u64,
        exact_pages: *mut u64,
    ) -> bool {
        // SAFETY: core passes one of this method's scans, a slot of the table and three results.
        boundary(|| unsafe {
            let scan = Scan::of(scan);
            while !scan.next_bitmap_row(Slot::from_raw(slot)) {
                check_for_interrupts();
                let chosen = scan.chosen();
                chosen.rows.release();
                let Some((pin, page)) = chosen.pages.0.as_mut().and_then(Stream::next_page) else {
                    return false;
                };
                *recheck = page.needs_recheck();
                *if page.is_lossy() { lossy_pages } else { exact_pages } += 1;
                scan.take_bitmap_page(pin, page);
            }
            true
        })
    }
}
