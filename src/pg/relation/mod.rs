//! An open table.

pub mod catalog;
pub mod definition;
pub(in crate::pg) mod descriptor;
pub mod extensions;
pub mod files;
pub mod identity;
pub mod method;
pub mod publications;
pub mod repack;
pub mod toast;

use crate::pg::relation::descriptor::column_formats;
use crate::pg::relation::files::Locator;
use crate::pg::runtime::error::{Code, Report};
use crate::pg::runtime::text;
use crate::pg::wal::xlog;
use crate::pg::{raw, sys};
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::NonNull;
use storage::ids::Block;
use storage::row::columns::Layout;
use sys::SysCacheIdentifier::RELOID;

/// A relation of any kind, which is open for `'a`.
#[derive(Clone, Copy)]
pub struct Relation<'a>(NonNull<sys::RelationData>, PhantomData<&'a sys::RelationData>);

/// A set of columns. It is a copy, since taking any heavyweight lock may free the relation cache's.
#[derive(Default)]
pub struct ColumnSet {
    /// The first word, which is all that most sets have.
    first: sys::bitmapword,
    rest: Box<[sys::bitmapword]>,
}

/// The columns whose change matters beyond the row itself.
pub struct IndexedColumns {
    /// A change means new entries in all indexes.
    pub blocking: ColumnSet,
    /// A change means new entries in summarising indexes only.
    pub summarized: ColumnSet,
    /// A foreign key may refer to these.
    pub key: ColumnSet,
}

impl<'a> Relation<'a> {
    /// # Safety
    /// `relation` is open for `'a`.
    #[inline]
    pub unsafe fn from_raw(relation: sys::Relation) -> Relation<'a> {
        // SAFETY: an open relation is not null.
        Relation(unsafe { NonNull::new_unchecked(relation) }, PhantomData)
    }

    #[inline]
    pub fn as_ptr(self) -> sys::Relation {
        self.0.as_ptr()
    }

    #[inline]
    pub(in crate::pg) fn data(&self) -> &sys::RelationData {
        // SAFETY: the relation is open.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(in crate::pg) fn class(&self) -> &sys::FormData_pg_class {
        // SAFETY: an open relation has its pg_class row.
        unsafe { &*self.data().rd_rel }
    }

    #[inline]
    pub fn oid(self) -> sys::Oid {
        self.data().rd_id
    }

    pub fn name(self) -> String {
        // SAFETY: a name is terminated.
        unsafe { text::from_c(self.class().relname.data.as_ptr()) }
    }

    #[inline]
    pub fn is_toast(self) -> bool {
        self.class().relkind as u8 == sys::RELKIND_TOASTVALUE
    }

    #[inline]
    pub fn is_permanent(self) -> bool {
        self.class().relpersistence as u8 == sys::RELPERSISTENCE_PERMANENT
    }

    #[inline]
    pub fn is_temporary(self) -> bool {
        self.class().relpersistence as u8 == sys::RELPERSISTENCE_TEMP
    }

    /// Whether this transaction made the table's file.
    #[inline]
    pub fn has_new_file(self) -> bool {
        #[cfg(feature = "pg15")]
        let first_file = self.data().rd_firstRelfilenodeSubid;
        #[cfg(not(feature = "pg15"))]
        let first_file = self.data().rd_firstRelfilelocatorSubid;
        self.data().rd_createSubid != 0 || first_file != 0
    }

    /// Whether no other backend can see the table.
    #[inline]
    pub fn is_private(self) -> bool {
        self.data().rd_islocaltemp || self.data().rd_createSubid != 0
    }

    #[inline]
    pub fn needs_wal(self) -> bool {
        self.is_permanent() && (xlog::level_is_replica() || !self.has_new_file())
    }

    #[inline]
    pub(in crate::pg) fn options(&self) -> Option<&sys::StdRdOptions> {
        let options = NonNull::new(self.data().rd_options)?.cast::<sys::StdRdOptions>();
        // SAFETY: every relation with a table access method has options of this type.
        if self.data().rd_tableam.is_null() { None } else { Some(unsafe { options.as_ref() }) }
    }

    #[inline]
    pub fn is_user_catalog(self) -> bool {
        !self.is_toast() && self.options().is_some_and(|options| options.user_catalog_table)
    }

    /// The fillfactor, if the table was given one.
    #[inline]
    pub fn fillfactor(self) -> Option<u8> {
        let percent = self.options()?.fillfactor;
        (percent != 100 || self.names_fillfactor()).then_some(percent as u8)
    }

    /// Whether the table was given a fillfactor of 100. It may have any access method.
    pub fn names_full_pages(self) -> bool {
        self.options().is_some_and(|options| options.fillfactor == 100) && self.has_fillfactor_option()
    }

    /// Parsed options cannot tell 100 from nothing, so the catalog is asked, once.
    #[inline(never)]
    fn names_fillfactor(self) -> bool {
        // SAFETY: `rd_amcache` is this access method's; core frees it when the table changes.
        unsafe {
            if let Some(&known) = self.data().rd_amcache.cast::<bool>().as_ref() {
                return known;
            }
            let named = self.has_fillfactor_option();
            let cache = call!(MemoryContextAlloc(sys::CacheMemoryContext, 1));
            cache.cast::<bool>().write(named);
            (*self.as_ptr()).rd_amcache = cache;
            named
        }
    }

    fn has_fillfactor_option(self) -> bool {
        let (column, mut is_null) = (sys::Anum_pg_class_reloptions as i16, false);
        // SAFETY: the cache is that of pg_class, and the column is a text array.
        let options = unsafe {
            catalog::with_row(RELOID, self.oid(), |row| {
                let array = call!(SysCacheGetAttr(RELOID as c_int, row, column, &raw mut is_null));
                (!is_null).then(|| text::from_c(call!(OidOutputFunctionCall(sys::F_ARRAY_OUT.into(), array))))
            })
        };
        let options = options.flatten().unwrap_or_default().replace(['{', '"'], "");
        options.split(',').any(|option| option.starts_with("fillfactor="))
    }

    #[inline]
    pub fn descriptor(self) -> sys::TupleDesc {
        self.data().rd_att
    }

    /// How each column is stored, dropped ones too.
    #[inline]
    pub fn layouts(self) -> impl ExactSizeIterator<Item = Layout> + Clone + use<'a> {
        // SAFETY: core keeps an open relation's descriptor to the end of the transaction, even if it is replaced.
        unsafe { column_formats(self.descriptor()) }.map(|format| format.layout)
    }

    /// May read the catalogs, so no buffer may be locked.
    #[inline(always)]
    pub fn indexed_columns(&self) -> IndexedColumns {
        #[cfg(feature = "pg15")]
        let known = !self.data().rd_indexattr.is_null();
        #[cfg(not(feature = "pg15"))]
        let known = self.data().rd_attrsvalid;
        // SAFETY: asking for one set fills all of them in the cache entry; each is null or valid.
        unsafe {
            if !known && self.class().relhasindex {
                let kind = sys::IndexAttrBitmapKind::INDEX_ATTR_BITMAP_KEY;
                raw::bms_free(call!(RelationGetIndexAttrBitmap(self.as_ptr(), kind)));
            }
            let data = self.data();
            #[cfg(feature = "pg15")]
            let (blocking, summarized) = (data.rd_indexattr, std::ptr::null());
            #[cfg(not(feature = "pg15"))]
            let (blocking, summarized) = (data.rd_hotblockingattr, data.rd_summarizedattr);
            IndexedColumns {
                blocking: ColumnSet::copy_of(blocking),
                summarized: ColumnSet::copy_of(summarized),
                key: ColumnSet::copy_of(data.rd_keyattr),
            }
        }
    }

    #[inline]
    pub(in crate::pg) fn locator(self) -> Locator {
        #[cfg(feature = "pg15")]
        return self.data().rd_node;
        #[cfg(not(feature = "pg15"))]
        return self.data().rd_locator;
    }

    /// The number that tells this table's file from any other in the database and tablespace.
    #[inline]
    pub fn file_number(self) -> u32 {
        files::numbers(self.locator()).2
    }

    #[inline]
    pub(in crate::pg) fn smgr(self) -> sys::SMgrRelation {
        let open = self.data().rd_smgr;
        // SAFETY: the relation is open.
        if open.is_null() { unsafe { call!(RelationGetSmgr(self.as_ptr())) } } else { open }
    }

    pub fn blocks(self) -> Block {
        // SAFETY: the relation has storage.
        unsafe { call!(smgrnblocks(self.smgr(), sys::ForkNumber::MAIN_FORKNUM)) }
    }

    /// The page that this backend last inserted into.
    #[inline]
    pub fn target_block(self) -> Option<Block> {
        // SAFETY: `rd_smgr` is null or valid.
        unsafe { self.data().rd_smgr.as_ref() }
            .map(|file| file.smgr_targblock)
            .filter(|&block| block != Block::MAX)
    }

    #[inline]
    pub fn set_target_block(self, block: Block) {
        // SAFETY: `smgr` returns a valid entry, which only this backend uses.
        unsafe { (*self.smgr()).smgr_targblock = block };
    }
}

/// A table that this extension opened. Closing it keeps its lock only if asked to.
pub struct OpenTable {
    relation: Relation<'static>,
    release: sys::LOCKMODE,
}

impl OpenTable {
    /// Opens a relation of any kind; `mode` is one of core's table lock modes.
    pub fn open(oid: sys::Oid, mode: u32) -> OpenTable {
        // SAFETY: the result is open, or there is an error.
        let relation = unsafe { Relation::from_raw(call!(relation_open(oid, mode as c_int))) };
        OpenTable { relation, release: mode as c_int }
    }

    /// The same, unless there is no such relation.
    pub fn try_open(oid: sys::Oid, mode: u32) -> Option<OpenTable> {
        // SAFETY: the result is open or null.
        let relation = NonNull::new(unsafe { call!(try_relation_open(oid, mode as c_int)) })?;
        Some(OpenTable { relation: Relation(relation, PhantomData), release: mode as c_int })
    }

    /// The same, for a relation that a user has named.
    pub fn existing(oid: sys::Oid, mode: u32) -> OpenTable {
        OpenTable::try_open(oid, mode).unwrap_or_else(|| {
            let message = format!("relation with OID {} does not exist", u32::from(oid));
            Report::new(Code::ERRCODE_UNDEFINED_TABLE, message).raise()
        })
    }

    /// As [`OpenTable::try_open`], and also gives up where it would have to wait.
    pub fn unless_busy(oid: sys::Oid, mode: u32) -> Option<OpenTable> {
        // SAFETY: any OID can be locked.
        unsafe { call!(ConditionalLockRelationOid(oid, mode as c_int)) }.then_some(())?;
        let table = OpenTable::try_open(oid, mode);
        // SAFETY: it has just been locked in that mode, and opening it took the lock a second time.
        unsafe { call!(UnlockRelationOid(oid, mode as c_int)) };
        table
    }

    /// Holds the lock to the end of the transaction, as any writer must.
    pub fn keep_lock(mut self) -> OpenTable {
        self.release = sys::NoLock as c_int;
        self
    }

    pub fn relation(&self) -> Relation<'_> {
        self.relation
    }
}

impl Drop for OpenTable {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: it was opened with at least this lock.
            unsafe { call!(relation_close(self.relation.as_ptr(), self.release)) };
        }
    }
}

impl ColumnSet {
    const WORD: usize = sys::bitmapword::BITS as usize;
    /// Members are attribute numbers plus this, to leave room for system columns.
    const SHIFT: usize = -sys::FirstLowInvalidHeapAttributeNumber as usize;

    /// # Safety
    /// `set` is null or a bitmapset.
    #[inline]
    pub(in crate::pg) unsafe fn copy_of(set: *const sys::Bitmapset) -> ColumnSet {
        // SAFETY: by the caller's promise.
        match unsafe { set.as_ref().map_or(&[][..], |set| set.words.as_slice(set.nwords as usize)) } {
            [] => ColumnSet::default(),
            &[first] => ColumnSet { first, ..ColumnSet::default() },
            [first, rest @ ..] => ColumnSet { first: *first, rest: rest.into() },
        }
    }

    #[inline]
    fn has_whole_row(&self) -> bool {
        self.first >> Self::SHIFT & 1 != 0
    }

    /// `index` counts columns from 0. A reference to the whole row contains every column.
    #[inline]
    pub fn contains(&self, index: usize) -> bool {
        let member = index + 1 + Self::SHIFT;
        let word = (member / Self::WORD).checked_sub(1).map_or(Some(&self.first), |at| self.rest.get(at));
        word.is_some_and(|word| word >> (member % Self::WORD) & 1 != 0) || self.has_whole_row()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first == 0 && self.rest.is_empty()
    }

    /// No column from this index on is in the set.
    #[inline]
    pub fn end(&self) -> usize {
        if self.has_whole_row() {
            return usize::MAX;
        }
        let last = self.rest.last().unwrap_or(&self.first).checked_ilog2().unwrap_or(0);
        (self.rest.len() * Self::WORD + last as usize).saturating_sub(Self::SHIFT)
    }
}
