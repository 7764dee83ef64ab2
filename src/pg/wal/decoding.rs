//! Handing row changes to core's logical decoding.

use crate::pg::runtime::text;
use crate::pg::tuple::slot::item_pointer;
use crate::pg::wal::redo::{Decoded, DecodedBlock};
use crate::pg::xact::to_core;
use crate::pg::{raw, sys};
use std::ptr::{self, NonNull};
use storage::ids::{Lsn, Tid};
use storage::row::{HEADER_SIZE, Header};

/// A replication slot's reader, at one record.
#[derive(Clone, Copy)]
pub struct Decoding<'a> {
    context: NonNull<sys::LogicalDecodingContext>,
    pub record: Decoded<'a>,
    start: Lsn,
}

#[cfg(any(feature = "pg15", feature = "pg16"))]
type TupleBuffer = sys::ReorderBufferTupleBuf;
#[cfg(not(any(feature = "pg15", feature = "pg16")))]
type TupleBuffer = sys::HeapTupleData;

/// A row in the reorder buffer's memory, which is freed with the change that it goes into.
pub struct ChangedRow {
    buffer: *mut TupleBuffer,
    body: NonNull<[u8]>,
}

pub enum RowChange {
    /// `ends_batch` says that no later row needs the TOAST chunks that came before this one.
    Insert {
        row: ChangedRow,
        ends_batch: bool,
    },
    /// A piece of a value of a row that is still to come.
    Chunk(ChangedRow),
    /// An insertion that waits for [`RowChange::Confirm`] or [`RowChange::Abandon`].
    Speculate(ChangedRow),
    Confirm,
    Abandon,
    Update {
        old: Option<ChangedRow>,
        new: ChangedRow,
    },
    Delete {
        old: Option<ChangedRow>,
    },
}

impl ChangedRow {
    pub fn body(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialised, and nothing else knows of them yet.
        unsafe { self.body.as_mut() }
    }
}

impl<'a> Decoding<'a> {
    /// # Safety
    /// These are the arguments of `rm_decode`, and the result is used only during that call.
    pub unsafe fn from_raw(
        context: *mut sys::LogicalDecodingContext,
        buffer: *mut sys::XLogRecordBuffer,
    ) -> Self {
        // SAFETY: by the caller's promise.
        unsafe {
            let buffer = &*buffer.cast::<raw::XLogRecordBuffer>();
            let (record, start) = (Decoded::from_raw(buffer.record), buffer.origptr);
            Decoding { context: NonNull::new_unchecked(context), record, start }
        }
    }

    /// Core writes to the context whenever it runs the output plugin, so no reference to it is kept.
    fn read<T>(self, field: impl FnOnce(&sys::LogicalDecodingContext) -> T) -> T {
        // SAFETY: the context is valid during the callback.
        field(unsafe { self.context.as_ref() })
    }

    fn reorder_buffer(self) -> *mut sys::ReorderBuffer {
        self.read(|context| context.reorder)
    }

    /// Tells core that the record's transaction began no later than here.
    pub fn note_transaction(self) {
        // SAFETY: core ignores a record with no transaction.
        unsafe {
            call!(ReorderBufferProcessXid(self.reorder_buffer(), to_core(self.record.xid()), self.start))
        };
    }

    /// Gives the transaction its catalog snapshot, and says whether the slot can decode it. A slot that
    /// is only being advanced needs that snapshot too, to hold back its `catalog_xmin`.
    pub fn note_change(self) -> bool {
        let builder = self.read(|context| context.snapshot_builder);
        // SAFETY: the builder is the context's, and a record that changes a row has a transaction.
        unsafe {
            raw::SnapBuildCurrentState(builder) >= raw::SnapBuildState::SNAPBUILD_FULL_SNAPSHOT
                && call!(SnapBuildProcessChange(builder, to_core(self.record.xid()), self.start))
        }
    }

    /// Whether the slot's consumer is to get this record's changes to the table of `block`.
    pub fn wants(self, block: DecodedBlock<'_>) -> bool {
        let (_, database, _) = block.file();
        // SAFETY: a context has its slot, and the origin filter is called only if the plugin has one.
        unsafe {
            !self.read(|context| context.fast_forward)
                && database == u32::from((*self.read(|context| context.slot)).data.database)
                && (self.read(|context| context.callbacks.filter_by_origin_cb.is_none())
                    || !call!(filter_by_origin_cb_wrapper(self.context.as_ptr(), self.origin())))
        }
    }

    pub fn slot_and_plugin(self) -> [String; 2] {
        // SAFETY: a context has its slot, whose names are terminated and do not change.
        unsafe {
            let slot = &raw const (*self.read(|context| context.slot)).data;
            [&(*slot).name, &(*slot).plugin].map(|name| text::from_c(name.data.as_ptr()))
        }
    }

    fn origin(self) -> sys::RepOriginId {
        self.record.record().record_origin
    }

    pub fn main_data(&self) -> &[u8] {
        self.record.main_data()
    }

    /// A row of `len` bytes whose body is still zero. As in heap's changes, its header has only the
    /// flags and the layout.
    pub fn new_row(self, header: &Header, len: usize) -> ChangedRow {
        let Header { infomask, infomask2, data_at, .. } = *header;
        let body_len = len.saturating_sub(HEADER_SIZE);
        // SAFETY: core allocates room for a header and `body_len` bytes, and points `t_data` at it.
        unsafe {
            #[cfg(feature = "pg18")]
            let buffer = call!(ReorderBufferAllocTupleBuf(self.reorder_buffer(), body_len));
            #[cfg(not(feature = "pg18"))]
            let buffer = call!(ReorderBufferGetTupleBuf(self.reorder_buffer(), body_len));
            #[cfg(any(feature = "pg15", feature = "pg16"))]
            let tuple = &mut (*buffer).tuple;
            #[cfg(not(any(feature = "pg15", feature = "pg16")))]
            let tuple = &mut *buffer;
            tuple.t_len = (HEADER_SIZE + body_len) as u32;
            (tuple.t_self, tuple.t_tableOid) = (item_pointer(Tid::INVALID), sys::InvalidOid);
            let bytes = NonNull::new_unchecked(tuple.t_data.cast::<u8>());
            bytes.write_bytes(0, HEADER_SIZE + body_len);
            let nowhere = Tid::from_bytes([0; 6]);
            Header { infomask, infomask2, data_at, ctid: nowhere, ..Header::default() }
                .write(bytes.cast().as_mut());
            ChangedRow { buffer, body: NonNull::slice_from_raw_parts(bytes.add(HEADER_SIZE), body_len) }
        }
    }

    /// Adds a change to the record's transaction. Core may run the output plugin before this returns.
    pub fn queue(self, block: DecodedBlock<'_>, change: RowChange) {
        use sys::ReorderBufferChangeType::*;
        let is_chunk = matches!(change, RowChange::Chunk(_));
        let ends_batch = !matches!(change, RowChange::Insert { ends_batch: false, .. });
        let (action, old, new) = match change {
            RowChange::Insert { row, .. } | RowChange::Chunk(row) => {
                (REORDER_BUFFER_CHANGE_INSERT, None, Some(row))
            }
            RowChange::Speculate(row) => (REORDER_BUFFER_CHANGE_INTERNAL_SPEC_INSERT, None, Some(row)),
            RowChange::Confirm => (REORDER_BUFFER_CHANGE_INTERNAL_SPEC_CONFIRM, None, None),
            RowChange::Abandon => (REORDER_BUFFER_CHANGE_INTERNAL_SPEC_ABORT, None, None),
            RowChange::Update { old, new } => (REORDER_BUFFER_CHANGE_UPDATE, old, Some(new)),
            RowChange::Delete { old } => (REORDER_BUFFER_CHANGE_DELETE, old, None),
        };
        let buffer = |row: Option<ChangedRow>| row.map_or(ptr::null_mut(), |row| row.buffer);
        let (reorder, xid) = (self.reorder_buffer(), to_core(self.record.xid()));
        // SAFETY: core returns a zeroed change, and owns it and its rows once it is queued.
        unsafe {
            #[cfg(feature = "pg18")]
            let entry = call!(ReorderBufferAllocChange(reorder));
            #[cfg(not(feature = "pg18"))]
            let entry = call!(ReorderBufferGetChange(reorder));
            ((*entry).action, (*entry).origin_id) = (action, self.origin());
            let data = &mut (*entry).data.tp;
            #[cfg(feature = "pg15")]
            let file = &mut data.relnode;
            #[cfg(not(feature = "pg15"))]
            let file = &mut data.rlocator;
            *file = block.locator();
            (data.oldtuple, data.newtuple, data.clear_toast_afterwards) =
                (buffer(old), buffer(new), ends_batch);
            call!(ReorderBufferQueueChange(reorder, xid, self.start, entry, is_chunk));
        }
    }
}
