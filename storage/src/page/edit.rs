//! Writing to a page: plain setters, and an editor that keeps the digest in step with them.

use super::{
    Flag, Form, LINE_SIZE, MAGIC, PAGE_HEADER_SIZE, PAGE_SIZE, Page, PageBytes, Pointer, SPECIAL, VERSION,
    at, digest, get_u16, get_u32,
};
use crate::ids::{Line, Lsn, Offset, Xid};
use crate::row::{HEADER_SIZE, Header, Row, info};

const CORE_LAYOUT_VERSION: u16 = 4;

/// Writes fields of a page, whatever it holds.
pub struct PageMut<'a>(pub &'a mut PageBytes);

impl PageMut<'_> {
    #[inline]
    pub(crate) fn put_u16(&mut self, at: usize, value: u16) {
        self.0[at..at + 2].copy_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_u32(&mut self, at: usize, value: u32) {
        self.0[at..at + 4].copy_from_slice(&value.to_le_bytes());
    }

    /// Makes an empty page. One in heap form is an empty map page too.
    pub fn init(&mut self, form: Form) {
        self.0.fill(0);
        self.set_line_count(0);
        self.set_upper(form.end());
        self.put_u16(at::SPECIAL, form.end() as u16);
        self.put_u16(at::SIZE_AND_LAYOUT, PAGE_SIZE as u16 | CORE_LAYOUT_VERSION);
        if form != Form::Heap {
            self.seal(form, if form == Form::First { 0 } else { digest::of_bounds(self.0) });
            self.put_u16(at::INSERT_HINT, 1);
        }
    }

    /// Writes a digest, with all that says how to check it. The form is not heap's.
    #[inline]
    pub fn seal(&mut self, form: Form, digest: u16) {
        self.put_u16(at::SPECIAL, SPECIAL as u16);
        self.put_u16(at::MAGIC, MAGIC);
        self.0[at::VERSION] = if form == Form::First { 1 } else { VERSION };
        self.put_u16(at::DIGEST, digest);
    }

    #[inline]
    pub fn set_lsn(&mut self, lsn: Lsn) {
        self.put_u32(0, (lsn >> 32) as u32);
        self.put_u32(4, lsn as u32);
    }

    /// The digest covers [`Flag::AllVisible`], so only an [`Editor`] should change that.
    #[inline]
    pub fn set_flag(&mut self, flag: Flag, on: bool) {
        let others = get_u16(self.0, at::FLAGS) & !(flag as u16);
        self.put_u16(at::FLAGS, others | if on { flag as u16 } else { 0 });
    }

    #[inline]
    pub fn set_prune_xid(&mut self, xid: Xid) {
        self.put_u32(at::PRUNE_XID, xid.0);
    }

    /// Notes that there will be something to prune once `xid` is past.
    #[inline]
    pub(crate) fn expect_pruning(&mut self, xid: Xid) {
        self.set_prune_xid(Xid(get_u32(self.0, at::PRUNE_XID)).oldest(xid));
    }

    #[inline]
    pub(crate) fn set_line_count(&mut self, lines: Line) {
        self.put_u16(at::LOWER, (PAGE_HEADER_SIZE + usize::from(lines) * LINE_SIZE) as u16);
    }

    #[inline]
    pub(crate) fn set_upper(&mut self, upper: usize) {
        self.put_u16(at::UPPER, upper as u16);
    }

    /// The caller has checked that `line` is from 1 to [`super::MAX_LINES`].
    #[inline]
    pub(crate) fn set_pointer(&mut self, line: Line, pointer: Pointer) {
        self.put_u32(pointer_at(line), pointer.to_word());
    }

    /// Changes the header at `offset`. Returns `None` if a header there would pass the page's end.
    #[inline]
    pub fn edit_header(&mut self, offset: Offset, edit: impl FnOnce(&mut Header)) -> Option<()> {
        let bytes = self.0.get_mut(offset.get()..)?.first_chunk_mut::<HEADER_SIZE>()?;
        let mut header = Header::from_bytes(bytes);
        edit(&mut header);
        header.write(bytes);
        Some(())
    }
}

#[inline]
fn pointer_at(line: Line) -> usize {
    PAGE_HEADER_SIZE + usize::from(line - 1) * LINE_SIZE
}

/// Changes a page, and adjusts its digest by what each change takes away and adds. It never sums the page
/// anew, which would pass any damage as sound.
///
/// The header's bounds and flags may be set through `page`. Rows and line pointers go through the methods.
pub struct Editor<'a> {
    pub page: PageMut<'a>,
    form: Form,
    /// The digest without its term for the header, if it is being kept.
    sum: Option<u16>,
}

impl<'a> Editor<'a> {
    /// For a page that is sound. One of format version 1 comes out as the current version.
    #[inline]
    pub fn new(bytes: &'a mut PageBytes) -> Editor<'a> {
        let (form, stored) = (Form::of(bytes), get_u16(bytes, at::DIGEST));
        let sum = match form {
            Form::Heap => None,
            Form::First => Some(stored.wrapping_add(Page::new(bytes).map_or(0, digest::of_mutable_parts))),
            Form::Current => Some(stored.wrapping_sub(digest::of_bounds(bytes))),
        };
        Editor { page: PageMut(bytes), form, sum }
    }

    /// For redo, which takes the form and the digest from its record, since the page may hold anything.
    #[inline]
    pub fn blind(bytes: &'a mut PageBytes, form: Form) -> Editor<'a> {
        Editor { page: PageMut(bytes), form, sum: None }
    }

    /// Writes the digest, if it was kept, and returns it.
    #[inline]
    pub fn finish(mut self) -> Option<u16> {
        let digest = self.sum?.wrapping_add(digest::of_bounds(self.page.0));
        self.page.seal(Form::Current, digest);
        Some(digest)
    }

    /// The page up to where its rows end.
    #[inline]
    pub(crate) fn rows(&mut self) -> &mut [u8] {
        &mut self.page.0[..self.form.end()]
    }

    #[inline]
    pub(crate) fn set_insert_hint(&mut self, hint: impl FnOnce(Line) -> Line) {
        if self.form != Form::Heap {
            self.page.put_u16(at::INSERT_HINT, hint(get_u16(self.page.0, at::INSERT_HINT)));
        }
    }

    /// Returns `None` if there can be no header at `offset`.
    #[inline(always)]
    pub fn edit_header(&mut self, offset: Offset, edit: impl FnOnce(&mut Header)) -> Option<()> {
        (PAGE_HEADER_SIZE + 1..=self.form.end() - HEADER_SIZE).contains(&offset.get()).then_some(())?;
        let bytes = self.page.0.get_mut(offset.get()..)?.first_chunk_mut::<HEADER_SIZE>()?;
        let mut header = Header::from_bytes(bytes);
        let before = digest::of_state(&header);
        edit(&mut header);
        header.write(bytes);
        self.sum = self.sum.map(|sum| sum.wrapping_sub(before).wrapping_add(digest::of_state(&header)));
        Some(())
    }

    /// Gives a free line to the body that has been written for a row of `len` bytes at `offset`.
    #[inline(always)]
    pub(crate) fn add_row(&mut self, line: Line, offset: Offset, len: usize, header: &Header) -> Option<()> {
        let (head, body) = self.page.0.get_mut(offset.get()..offset.get() + len)?.split_first_chunk_mut()?;
        header.write(head);
        let pointer = Pointer::Row { offset: offset.get() as u16, len: len as u16 };
        if let Some(sum) = &mut self.sum {
            *sum = sum.wrapping_add(digest::of_line_with_row(line, pointer, header, body));
        }
        self.page.set_pointer(line, pointer);
        Some(())
    }

    /// Takes away what a line holds, and gives it a pointer that has no row.
    #[inline]
    pub fn vacate(&mut self, line: Line, pointer: Pointer) {
        if let Some(sum) = self.sum {
            self.sum =
                Some(sum.wrapping_sub(self.term(line)).wrapping_add(digest::of_pointer(line, pointer)));
        } else if self.form == Form::Heap {
            self.erase_row(line);
        }
        self.page.set_pointer(line, pointer);
    }

    /// Heap never leaves a hole, so its consistency check would compare the hints of a row that is gone.
    #[cold]
    fn erase_row(&mut self, line: Line) {
        if let Pointer::Row { offset, len } = Pointer::from_word(get_u32(self.page.0, pointer_at(line)))
            && let Some(row) =
                self.page.0.get_mut(offset.into()..usize::from(offset + len).next_multiple_of(8))
        {
            row.fill(0);
        }
    }

    /// Lets `change` do anything to one line and its row.
    pub(crate) fn rehash<R>(&mut self, line: Line, change: impl FnOnce(&mut Editor<'_>) -> R) -> R {
        let without = self.sum.map(|sum| sum.wrapping_sub(self.term(line)));
        let result = change(&mut Editor::blind(self.page.0, self.form));
        self.sum = without.map(|sum| sum.wrapping_add(self.term(line)));
        result
    }

    #[inline]
    fn row(&self, line: Line) -> (Pointer, Option<Row<'_>>) {
        match Pointer::from_word(get_u32(self.page.0, pointer_at(line))) {
            pointer @ Pointer::Row { offset, len } => {
                (pointer, self.page.0.get(offset.into()..usize::from(offset + len)).and_then(Row::new))
            }
            pointer => (pointer, None),
        }
    }

    /// What a line adds to the digest.
    #[inline]
    fn term(&self, line: Line) -> u16 {
        match self.row(line) {
            (pointer, Some(row)) => digest::of_line_with_row(line, pointer, &row.header(), row.body()),
            (pointer, None) => digest::of_pointer(line, pointer),
        }
    }

    /// Points a line at the place that its row has been copied to.
    #[inline]
    pub(crate) fn repoint(&mut self, line: Line, offset: Offset, len: usize) {
        let pointer = Pointer::Row { offset: offset.get() as u16, len: len as u16 };
        if let Some(sum) = &mut self.sum {
            let old = Pointer::from_word(get_u32(self.page.0, pointer_at(line)));
            *sum = sum
                .wrapping_sub(digest::of_pointer(line, old))
                .wrapping_add(digest::of_pointer(line, pointer));
        }
        self.page.set_pointer(line, pointer);
    }

    /// Writes the header of a line's row at its new place, and points the line there. The body is to follow, and
    /// its hash stays as it was, so a wrong one fails the digest.
    pub(crate) fn reseat(
        &mut self,
        line: Line,
        offset: Offset,
        len: usize,
        mut header: Header,
    ) -> Option<()> {
        if let Some(sum) = self.sum {
            // Only the primary keeps the digest, and only it has hints and commands worth keeping.
            let old = self.row(line).1?.header();
            header.command = old.command;
            header.infomask |= old.infomask & (info::HINTS | info::COMBO_CID);
            self.sum = Some(sum.wrapping_sub(digest::of_state(&old)).wrapping_add(digest::of_state(&header)));
        }
        header.write(self.rows().get_mut(offset.get()..offset.get() + len)?.first_chunk_mut()?);
        self.repoint(line, offset, len);
        Some(())
    }
}
