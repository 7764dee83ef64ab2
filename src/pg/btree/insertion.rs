//! One entry on its way into a B-tree, and the parts of the work that core does for it.

use super::leaf::{Item, LockedLeaf, OwnedItem, WRITE};
use super::log::Cut;
use crate::pg::relation::Relation;
use crate::pg::tuple::slot::{item_pointer, tid};
use crate::pg::{raw, sys};
use std::cmp::Ordering;
use std::ffi::c_int;
use std::ptr;
use storage::ids::{Line, Tid};
use storage::leaf::deletion::Candidate;

/// Core takes no larger tuple, so that any three fit a page.
const LARGEST_TUPLE: usize = 2704;

/// Where an entry belongs on a leaf.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Before(Line),
    /// At this position among the rows of a posting list.
    InList(Line, u16),
    /// Among the rows of a posting list that is hinted dead.
    InDeadList,
}

pub struct Insertion<'a> {
    pub index: Relation<'a>,
    pub table: Relation<'a>,
    entry: OwnedItem,
    key: raw::BTScanInsert,
    /// The way down to the leaf, or null if the leaf is the root or was found without it.
    path: raw::BTStack,
    /// Keeps the bounds of the last search, which hold while that leaf stays locked and unchanged.
    state: raw::BTInsertStateData,
}

impl<'a> Insertion<'a> {
    /// # Safety
    /// The arguments are those that core passed to a B-tree's insert callback.
    #[inline]
    pub unsafe fn new(
        index: Relation<'a>,
        table: Relation<'a>,
        values: *mut sys::Datum,
        nulls: *mut bool,
        row: sys::ItemPointer,
    ) -> Self {
        // SAFETY: by the caller's promise. The key points into the tuple, and both are freed together.
        unsafe {
            let itup = call!(index_form_tuple(index.descriptor(), values, nulls));
            (*itup).t_tid = *row;
            let key: *mut raw::BTScanInsertData = call!(_bt_mkscankey(index.as_ptr(), itup));
            let entry = OwnedItem::from_raw(itup);
            let itemsz = entry.item().tuple().bytes().len();
            let state = raw::BTInsertStateData { itup, itemsz, itup_key: key, ..std::mem::zeroed() };
            Insertion { index, table, entry, key, path: ptr::null_mut::<raw::BTStackData>(), state }
        }
    }

    #[inline]
    fn key(&self) -> (bool, bool, bool) {
        // SAFETY: the key is this value's own. Its array of columns is cut short, so no reference is made.
        unsafe { ((*self.key).heapkeyspace, (*self.key).anynullkeys, (*self.key).allequalimage) }
    }

    /// As [`Relation::orders_by_row`].
    #[inline]
    pub fn orders_by_row(&self) -> bool {
        self.key().0
    }

    /// Whether a null makes the key differ from every other.
    #[inline]
    pub fn is_distinct_by_null(&self) -> bool {
        self.key().1
    }

    #[inline]
    pub fn entry(&self) -> Item<'_> {
        self.entry.item()
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.state.itemsz
    }

    #[inline]
    pub fn row(&self) -> Tid {
        // SAFETY: the tuple is this value's own.
        tid(unsafe { (*self.state.itup).t_tid })
    }

    /// Has core do it all.
    pub fn leave_to_core(self, check: sys::IndexUniqueCheck::Type, unchanged: bool) -> bool {
        // SAFETY: both relations are open, and the tuple is for this index.
        unsafe {
            call!(_bt_doinsert(self.index.as_ptr(), self.state.itup, check, unchanged, self.table.as_ptr()))
        }
    }

    /// Chooses whether comparisons go by the key alone, or by the key and then the row.
    #[inline]
    pub fn compare_rows(&mut self, on: bool) {
        // SAFETY: the key and the tuple are this value's own.
        unsafe { (*self.key).scantid = if on { &raw mut (*self.state.itup).t_tid } else { ptr::null_mut() } };
    }

    /// How the entry compares with a line.
    #[inline]
    pub fn compare(&self, leaf: &LockedLeaf, line: Line) -> Ordering {
        leaf.item(line);
        // SAFETY: the line has just been checked.
        unsafe { call!(_bt_compare(self.index.as_ptr(), self.key, leaf.page_ptr(), line)) }.cmp(&0)
    }

    /// For when the leaf of the last search has been changed or unlocked.
    #[inline]
    pub fn forget_bounds(&mut self) {
        self.state.bounds_valid = false;
    }

    /// Forgets the way down too.
    #[inline]
    pub fn start_over(&mut self) {
        self.forget_bounds();
        if !self.path.is_null() {
            // SAFETY: the path is this value's own.
            unsafe { raw::_bt_freestack(ptr::replace(&raw mut self.path, ptr::null_mut())) };
        }
    }

    /// Locks the first leaf that the entry could be on.
    #[inline]
    pub fn descend(&mut self) -> LockedLeaf<'a> {
        self.start_over();
        let (index, mut buffer) = (self.index.as_ptr(), 0);
        let found = &raw mut buffer;
        // SAFETY: both relations are open. A search for writing always ends at a locked leaf.
        unsafe {
            #[cfg(feature = "pg15")]
            let path = call!(_bt_search(index, self.key, found, WRITE, ptr::null_mut()));
            #[cfg(feature = "pg16")]
            let path = call!(_bt_search(index, self.table.as_ptr(), self.key, found, WRITE, ptr::null_mut()));
            #[cfg(any(feature = "pg17", feature = "pg18"))]
            let path = call!(_bt_search(index, self.table.as_ptr(), self.key, found, WRITE));
            self.path = path;
            LockedLeaf::from_raw(self.index, buffer)
        }
    }

    #[inline]
    pub fn search(&mut self, leaf: &LockedLeaf) -> Place {
        self.state.bounds_valid &= self.state.buf == leaf.id();
        (self.state.buf, self.state.postingoff) = (leaf.id(), 0);
        let state: raw::BTInsertState = &raw mut self.state;
        // SAFETY: the leaf is locked, and any bounds are its own.
        let line = unsafe { call!(_bt_binsrch_insert(self.index.as_ptr(), state)) };
        match u16::try_from(self.state.postingoff) {
            Ok(0) => Place::Before(line),
            Ok(position) => Place::InList(line, position),
            Err(_) => Place::InDeadList,
        }
    }

    /// A line of the leaf that the last search found to be greater than the entry.
    #[inline]
    pub fn known_greater(&self, leaf: &LockedLeaf) -> Option<Line> {
        let raw::BTInsertStateData { bounds_valid, buf, stricthigh, .. } = self.state;
        (bounds_valid && buf == leaf.id() && stricthigh <= leaf.view().lines()).then_some(stricthigh)
    }

    /// Raises core's error if the entry is too large for any index.
    #[inline]
    pub fn check_size(&self, leaf: &LockedLeaf) {
        if self.size() > LARGEST_TUPLE {
            let (index, table) = (self.index.as_ptr(), self.table.as_ptr());
            // SAFETY: both relations are open, and the leaf is locked.
            unsafe { call!(_bt_check_third_page(index, table, true, leaf.page_ptr(), self.state.itup)) };
        }
    }

    /// Puts the entry's row in a posting list, which gives up its last row for it. Returns the new list,
    /// and the entry for that last row.
    pub fn swap_into(&self, list: Item<'_>, position: u16) -> (OwnedItem, OwnedItem) {
        assert!(list.tuple().list().is_some());
        // SAFETY: it changes the copy and makes a new list. It checks the position.
        unsafe {
            let entry = call!(CopyIndexTuple(self.state.itup));
            let list = call!(_bt_swap_posting(entry, list.as_ptr(), c_int::from(position)));
            (OwnedItem::from_raw(list), OwnedItem::from_raw(entry))
        }
    }
}

/// Making room. Those that take the leaf as mutable may move its tuples, and log that in core's way.
impl Insertion<'_> {
    /// Deletes the candidates whose rows no snapshot sees. Some candidate must be hinted dead.
    pub fn delete(&mut self, leaf: &mut LockedLeaf, candidates: &[Candidate]) {
        self.forget_bounds();
        let describe = |(id, candidate): (i16, &Candidate)| {
            let (idxoffnum, knowndeletable) = (candidate.line, candidate.dead);
            let entry = sys::TM_IndexDelete { tid: item_pointer(candidate.row), id };
            (entry, sys::TM_IndexStatus { idxoffnum, knowndeletable, ..Default::default() })
        };
        let (mut entries, mut statuses): (Vec<_>, Vec<_>) = (0..).zip(candidates).map(describe).unzip();
        let mut request = sys::TM_IndexDeleteOp {
            irel: self.index.as_ptr(),
            iblknum: leaf.block(),
            ndeltids: entries.len() as c_int,
            deltids: entries.as_mut_ptr(),
            status: statuses.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: the leaf is locked, and both arrays outlive the call.
        unsafe {
            call!(_bt_delitems_delete_check(request.irel, leaf.id(), self.table.as_ptr(), &raw mut request))
        };
    }

    /// Looks for entries of old row versions to delete. False if deduplication should be tried next.
    pub fn delete_old_versions(&mut self, leaf: &mut LockedLeaf) -> bool {
        self.forget_bounds();
        // SAFETY: both relations are open, and the leaf is locked.
        unsafe {
            call!(_bt_bottomupdel_pass(self.index.as_ptr(), leaf.id(), self.table.as_ptr(), self.size()))
        }
    }

    pub fn may_deduplicate(&self) -> bool {
        // SAFETY: a B-tree's options have this type.
        let options = unsafe { self.index.data().rd_options.cast::<raw::BTOptions>().as_ref() };
        self.key().2 && options.is_none_or(|options| options.deduplicate_items)
    }

    /// Whether deduplication would find two lines with the same key.
    pub fn has_duplicates(&self, leaf: &LockedLeaf) -> bool {
        // SAFETY: an open index has its pg_index row.
        let columns = c_int::from(unsafe { (*self.index.data().rd_index).indnkeyatts });
        leaf.view().entries().skip(1).any(|line| {
            let (left, right) = (leaf.item(line - 1).as_ptr(), leaf.item(line).as_ptr());
            // SAFETY: both are entries of this index.
            unsafe { call!(_bt_keep_natts_fast(self.index.as_ptr(), left, right)) > columns }
        })
    }

    /// `for_versions` says that the duplicates are likely to be versions of the same rows.
    pub fn deduplicate(&mut self, leaf: &mut LockedLeaf, for_versions: bool) {
        self.forget_bounds();
        let (index, entry) = (self.index.as_ptr(), self.state.itup);
        // SAFETY: both relations are open, and the leaf is locked.
        unsafe {
            #[cfg(feature = "pg15")]
            call!(_bt_dedup_pass(index, leaf.id(), self.table.as_ptr(), entry, self.size(), for_versions));
            #[cfg(not(feature = "pg15"))]
            call!(_bt_dedup_pass(index, leaf.id(), entry, self.size(), for_versions));
        }
    }

    /// Where to split a leaf that has no room for `new` at `line`.
    pub fn choose_cut(&self, leaf: &LockedLeaf, line: Line, new: Item<'_>) -> Cut {
        let (index, mut new_on_left) = (self.index.as_ptr(), false);
        // SAFETY: the leaf is locked, and is only read.
        let first_on_right = unsafe {
            call!(_bt_findsplitloc(
                index,
                leaf.page_ptr(),
                line,
                self.size(),
                new.as_ptr(),
                &raw mut new_on_left
            ))
        };
        Cut { first_on_right, new_on_left }
    }

    /// The shortest key that parts two neighbouring entries.
    pub fn separator(&self, left: Item<'_>, right: Item<'_>) -> OwnedItem {
        // SAFETY: both are entries of this index, and the result is new.
        unsafe {
            OwnedItem::from_raw(call!(_bt_truncate(
                self.index.as_ptr(),
                left.as_ptr(),
                right.as_ptr(),
                self.key
            )))
        }
    }

    /// Gives the right sibling of a leaf that was split its link from the parent, and unlocks the leaf.
    pub fn finish_split(&self, left: LockedLeaf) {
        // SAFETY: both relations are open. Core finds the parent even if the path is stale or null.
        unsafe {
            #[cfg(feature = "pg15")]
            call!(_bt_finish_split(self.index.as_ptr(), left.into_raw(), self.path));
            #[cfg(not(feature = "pg15"))]
            call!(_bt_finish_split(self.index.as_ptr(), self.table.as_ptr(), left.into_raw(), self.path));
        }
    }
}

impl Drop for Insertion<'_> {
    #[inline]
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.start_over();
            // SAFETY: the key is this value's own.
            unsafe { raw::pfree(self.key.cast()) };
        }
    }
}
