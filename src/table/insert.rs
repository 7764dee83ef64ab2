//! Storing new rows that are already toasted.

use super::placement::{self, Search};
use super::writer::{SCRATCH, Scratch, Writer};
use super::{damage, prune};
use crate::pg::buffer::Exclusive;
use crate::pg::buffer::maps::Bulk;
use crate::wal::log::{self, Change};
use storage::delta::Encoder;
use storage::ids::{Block, CommandId, Tid};
use storage::page::map::MapChange;
use storage::page::space::{Reserve, Space};
use storage::page::{self, LINE_SIZE, MAX_ROW_SIZE, Page, PageMut};
use storage::row::{Header, Row, aligned, info};
use storage::wal::apply::Unlogged;
use storage::wal::record::{InsertFlags, InsertWriter, Kind};

#[derive(Clone, Copy, Default)]
pub struct InsertOptions<'a> {
    pub command: CommandId,
    pub bulk: Option<Bulk<'a>>,
    /// The table's file is new in this transaction, so the rows may be visible to all at once.
    pub frozen: bool,
    /// With `frozen`: set the visibility map for pages that hold only these rows.
    pub set_map: bool,
    /// Add only to the end of the table.
    pub skip_free_space: bool,
    pub skip_decoding: bool,
    /// The insertion is speculative.
    pub token: Option<u32>,
    /// For rewrites: store each row's header as it is. An invalid ctid stands for the row itself.
    pub keep_headers: bool,
    /// For rewrites: log the pages, and not the rows.
    pub as_images: bool,
}

impl Writer<'_> {
    /// The header that a new row gets.
    #[inline]
    pub fn new_header(&self, row: Row<'_>, options: &InsertOptions) -> Header {
        let given = row.header();
        if options.keep_headers {
            return given;
        }
        let mut header = Header::with_shape(given.columns(), given.infomask);
        header.infomask |= if options.frozen { info::FROZEN } else { 0 };
        Header {
            raw_xmin: self.xid,
            command: options.command,
            ctid: Tid::INVALID,
            data_at: given.data_at,
            ..header
        }
    }

    #[inline]
    pub fn insert(&self, row: Row<'_>, options: &InsertOptions) -> Tid {
        let mut tid = [Tid::INVALID];
        self.place(&[row], options, &mut tid);
        tid[0]
    }

    /// Stores rows with one record per page, and puts their addresses in `tids`.
    pub fn insert_all(&self, rows: &[Row<'_>], options: &InsertOptions, tids: &mut [Tid]) {
        self.place(rows, options, tids);
    }

    /// Inlined, so that a lone row pays for no loop.
    #[inline(always)]
    fn place(&self, rows: &[Row<'_>], options: &InsertOptions, tids: &mut [Tid]) {
        let relation = self.relation;
        let reserve = placement::reserve_of(relation);
        let search = Search { relation, reserve, bulk: options.bulk, reuse_space: !options.skip_free_space };
        let mut bytes_left = 0;
        for row in rows {
            placement::check_size(row.bytes().len());
            bytes_left += stored_size(row);
        }
        let pages = |bytes: usize| bytes.div_ceil(MAX_ROW_SIZE) as u32;

        let Some(first) = rows.first() else { return };
        let mut pin = search.first(first.bytes().len(), pages(bytes_left));
        let (mut done, mut refusals) = (0, 0);
        loop {
            let (stored, free) =
                self.fill(&mut pin.exclusive(), reserve, &rows[done..], options, &mut tids[done..]);
            let Some(next) = rows.get(done + stored) else { return search.settle_on(pin) };
            let len = next.bytes().len();
            bytes_left -= rows[done..done + stored].iter().map(stored_size).sum::<usize>();
            done += stored;
            refusals = if stored == 0 { refusals + 1 } else { 0 };
            // A page that took some rows may have more room in pieces.
            if stored == 0 || free < reserve.needed(len) {
                pin = search.after(pin.block(), free, len, pages(bytes_left), refusals);
            }
        }
    }

    /// Stores as many of the rows as the page admits. Returns how many that is and, unless it is all, the
    /// bytes that the page still offers.
    #[inline(always)]
    fn fill(
        &self,
        locked: &mut Exclusive<'_>,
        reserve: Reserve,
        rows: &[Row<'_>],
        options: &InsertOptions,
        tids: &mut [Tid],
    ) -> (usize, usize) {
        let (relation, block, len) = (self.relation, locked.block(), rows[0].bytes().len());
        // Written out, since a helper shared with updates would have each row check its page twice.
        let mut page = damage::checked(relation, locked);
        let mut space = placement::space_of(relation, &page, block).for_row(len);
        if space.is_in_pieces(len, reserve) {
            space = prune::make_room(relation, locked, len).unwrap_or(space);
            page = damage::checked(relation, locked);
        }
        let mut scratch = SCRATCH.take().unwrap_or_default();
        let Scratch { payload, encoder, .. } = &mut *scratch;
        let mut record = InsertWriter::new(payload, block, self.xid, self.flags(options));
        let mut filling = Filling { page, block, space: &mut space, reserve, record: &mut record };
        let in_run = if options.keep_headers { 0 } else { filling.add_run(rows, tids) };
        let stored =
            in_run + filling.add_each(&rows[in_run..], &mut tids[in_run..], options.keep_headers, encoder);
        if stored > 0 {
            record.flags.continued = stored < rows.len();
            record.finish();
            let change = Change {
                maps: [self.map_change(&page, block, options), None],
                form_if_vacant: page::Form::for_row(len),
                logical: self.audience.main_data(None),
                as_image: options.as_images,
                unlogged: Unlogged {
                    inserting: options.command,
                    token: options.token,
                    ..Unlogged::default()
                },
                ..Change::new(Kind::Insert, payload)
            };
            log::log_and_apply(relation, locked, None, &change);
        }
        SCRATCH.set(Some(scratch));
        if options.keep_headers {
            self.restore_commands(locked, rows, &tids[..stored]);
        }
        let free = if stored < rows.len() { space.advertised() } else { 0 };
        placement::remember(relation, locked, space);
        (stored, free)
    }

    #[inline]
    fn flags(&self, options: &InsertOptions) -> InsertFlags {
        InsertFlags {
            frozen: options.frozen,
            speculative: options.token.is_some(),
            decoded: !options.skip_decoding && self.audience.decodes(),
            toast: self.relation.is_toast(),
            continued: false,
        }
    }

    #[inline]
    fn map_change(&self, page: &Page<'_>, block: Block, options: &InsertOptions) -> Option<MapChange> {
        match options.frozen && options.set_map {
            true => page::is_vacant(page.bytes()).then_some(MapChange::Frozen),
            false => self.unsettle(page, block),
        }
    }

    /// Commands are never logged. This transaction still needs those of the rows that it changed.
    fn restore_commands(&self, locked: &mut Exclusive<'_>, rows: &[Row<'_>], tids: &[Tid]) {
        for (row, tid) in rows.iter().zip(tids) {
            let command = row.header().command;
            if command != 0 {
                let offset = self.row(locked, tid.line).1.offset;
                PageMut(locked.bytes_mut()).edit_header(offset, |header| header.command = command);
            }
        }
    }
}

/// A page's free space, and the record of the rows that are taking it. Each method adds rows from the start of
/// `rows`, puts their addresses in `tids`, and returns their number.
struct Filling<'a, 'r> {
    page: Page<'a>,
    block: Block,
    space: &'a mut Space,
    reserve: Reserve,
    record: &'a mut InsertWriter<'r>,
}

impl Filling<'_, '_> {
    /// Takes rows of one length and shape, whose places are worked out together. Writing and applying them one by
    /// one costs a `COPY` of short rows 7% more instructions.
    #[inline]
    fn add_run(&mut self, rows: &[Row<'_>], tids: &mut [Tid]) -> usize {
        let [first, _, ..] = rows else { return 0 };
        let run = self.record.push_run(self.space.run(&self.page, first.bytes().len(), self.reserve), rows);
        self.space.take_run(run);
        for (tid, place) in tids.iter_mut().zip(run.places()) {
            *tid = Tid { block: self.block, line: place.line };
        }
        run.places().len()
    }

    /// Takes any rows, until the page admits no more.
    #[inline(always)]
    fn add_each(
        &mut self,
        rows: &[Row<'_>],
        tids: &mut [Tid],
        keep_headers: bool,
        encoder: &mut Encoder,
    ) -> usize {
        for (count, row) in rows.iter().enumerate() {
            let len = row.bytes().len();
            if !self.space.admits_on(&self.page, len, self.reserve) {
                return count;
            }
            let Some(place) = self.space.take(&self.page, len) else { return count };
            match keep_headers {
                true => self.record.push(place, &row.header(), row.body(), encoder),
                false => self.record.push_new(place, *row, encoder),
            }
            tids[count] = Tid { block: self.block, line: place.line };
        }
        rows.len()
    }
}

#[inline]
fn stored_size(row: &Row<'_>) -> usize {
    aligned(row.bytes().len()) + LINE_SIZE
}
