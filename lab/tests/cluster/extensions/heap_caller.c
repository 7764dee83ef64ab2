/* Stands in for an extension that takes every table for a heap. */
#include "postgres.h"

#include <dlfcn.h>

#include "access/genam.h"
#include "access/heapam.h"
#include "access/heapam_xlog.h"
#include "access/heaptoast.h"
#include "access/hio.h"
#include "access/rewriteheap.h"
#include "access/toast_helper.h"
#include "access/toast_internals.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "commands/vacuum.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

PG_MODULE_MAGIC;

#if PG_VERSION_NUM >= 160000
#define SINCE_16(...) , __VA_ARGS__
#else
#define SINCE_16(...)
#endif

/* Makes the call if it is the one that is wanted, and lists it either way. */
#define OFFER(function, ...) \
	if (is_wanted(request, #function)) \
		(void) function(__VA_ARGS__)

typedef struct Request
{
	const char *wanted;
	StringInfoData offered;
	Relation	table;
	TableScanDesc scan;
	TupleTableSlot *slot;
	HeapTuple	row;			/* a copy of the table's first row */
	ItemPointerData tid;
	Buffer		page;			/* the row's page, pinned */
} Request;

/* An import that the loader puts in a variable. */
static void (*volatile delete_by_pointer) (Relation, ItemPointer) = simple_heap_delete;

static bool
is_wanted(Request *request, const char *name)
{
	appendStringInfo(&request->offered, "%s ", name);
	return strcmp(request->wanted, name) == 0;
}

static void
offer_row_changes(Request *request)
{
	Relation	table = request->table;
	HeapTuple	row = request->row;
	ItemPointer tid = &request->tid;
	CommandId	command = GetCurrentCommandId(true);
	CatalogIndexState indexes = CatalogOpenIndexes(table);
	TM_FailureData failure;
	LockTupleMode mode;
	Buffer		locked = InvalidBuffer;
#if PG_VERSION_NUM >= 160000
	TU_UpdateIndexes reindex;
#endif

	OFFER(delete_by_pointer, table, tid);
	OFFER(simple_heap_delete, table, tid);
	OFFER(CatalogTupleDelete, table, tid);
	OFFER(heap_delete, table, tid, command, NULL, true, &failure, false);
	OFFER(heap_multi_insert, table, &request->slot, 1, command, 0, NULL);
	OFFER(heap_insert, table, row, command, 0, NULL);
	OFFER(simple_heap_insert, table, row);
	OFFER(CatalogTupleInsert, table, row);
	OFFER(CatalogTupleInsertWithInfo, table, row, indexes);
	OFFER(CatalogTuplesMultiInsertWithInfo, table, &request->slot, 1, indexes);
	OFFER(heap_update, table, tid, row, command, NULL, true, &failure, &mode SINCE_16(&reindex));
	OFFER(simple_heap_update, table, tid, row SINCE_16(&reindex));
	OFFER(CatalogTupleUpdate, table, tid, row);
	OFFER(CatalogTupleUpdateWithInfo, table, tid, row, indexes);
	OFFER(heap_lock_tuple, table, row, command, LockTupleShare, LockWaitBlock, false, &locked, &failure);
	OFFER(heap_finish_speculative, table, tid);
	OFFER(heap_abort_speculative, table, tid);
	OFFER(heap_inplace_lock, table, row, request->page, NULL, NULL);
	OFFER(heap_inplace_update_and_unlock, table, row, row, request->page);
	OFFER(systable_inplace_update_begin, table, InvalidOid, false, NULL, 0, NULL, &row, NULL);
#if PG_VERSION_NUM < 180000
	OFFER(heap_inplace_update, table, row);
#endif
	if (BufferIsValid(locked))
		ReleaseBuffer(locked);
	CatalogCloseIndexes(indexes);
}

static void
offer_toasting(Request *request)
{
	Relation	table = request->table;
	ToastTupleContext context = {.ttc_rel = table};
	Datum		value = CStringGetTextDatum("value");
	bool		is_null = false;

	OFFER(heap_toast_insert_or_update, table, request->row, NULL, 0);
	OFFER(heap_toast_delete, table, request->row, false);
	OFFER(toast_save_datum, table, value, NULL, 0);
	OFFER(toast_delete_datum, table, value, false);
	OFFER(toast_delete_external, table, &value, &is_null, false);
	OFFER(toast_tuple_externalize, &context, 0, 0);
	OFFER(toast_tuple_cleanup, &context);
}

static void
offer_scanning(Request *request)
{
	TableScanDesc scan = request->scan;

	OFFER(heap_beginscan, request->table, GetActiveSnapshot(), 0, NULL, NULL, SO_TYPE_SEQSCAN);
	OFFER(heap_getnext, scan, ForwardScanDirection);
	OFFER(heap_getnextslot, scan, ForwardScanDirection, request->slot);
	OFFER(heap_getnextslot_tidrange, scan, ForwardScanDirection, request->slot);
	OFFER(heap_rescan, scan, NULL, false, false, false, false);
	OFFER(heap_set_tidrange, scan, &request->tid, &request->tid);
	OFFER(heap_setscanlimits, scan, 0, 1);
	OFFER(heap_endscan, scan);
#if PG_VERSION_NUM < 170000
	OFFER(heapgetpage, scan, 0);
#else
	OFFER(heap_prepare_pagescan, scan);
#endif
}

static void
offer_page_changes(Request *request)
{
	Relation	table = request->table;
	Buffer		page = request->page;
	Buffer		map = InvalidBuffer;
	OffsetNumber lines[] = {1, 2, 3};
	VacuumParams vacuum = {0};

	OFFER(heap_vacuum_rel, table, &vacuum, NULL);
	OFFER(begin_heap_rewrite, NULL, table, 0, 0, 0);
	OFFER(RelationGetBufferForTuple, table, 100, InvalidBuffer, 0, NULL, &map, NULL SINCE_16(1));
	OFFER(RelationPutHeapTuple, table, page, request->row, false);
	OFFER(visibilitymap_set, table, 0, page, 0, map, 0, VISIBILITYMAP_ALL_VISIBLE);
#if PG_VERSION_NUM < 160000
	OFFER(log_heap_freeze, table, page, 0, NULL, 0);
#elif PG_VERSION_NUM < 170000
	OFFER(heap_freeze_execute_prepared, table, page, 0, NULL, 0);
#endif
#if PG_VERSION_NUM < 170000
	OFFER(heap_page_prune, table, page, 0, GlobalVisTestFor(table), 0, 0, NULL, NULL);
	OFFER(heap_page_prune_execute, page, NULL, 0, lines, 1, NULL, 0);
#else
	OFFER(heap_page_prune_and_freeze, table, page, GlobalVisTestFor(table), 0, NULL, NULL, 0, NULL, NULL, NULL);
	OFFER(heap_page_prune_execute, page, false, NULL, 0, lines, 1, NULL, 0);
	OFFER(heap_freeze_prepared_tuples, page, NULL, 0);
	OFFER(log_heap_prune_and_freeze, table, page, 0, true, PRUNE_ON_ACCESS, NULL, 0, NULL, 0, lines, 1, lines + 1, 2);
#endif
}

/* heap_call(function text, regclass) calls one function on the first row, and lists all that it could call. */
PG_FUNCTION_INFO_V1(heap_call);
Datum
heap_call(PG_FUNCTION_ARGS)
{
	Request		request = {.wanted = text_to_cstring(PG_GETARG_TEXT_PP(0))};

	initStringInfo(&request.offered);
	request.table = table_open(PG_GETARG_OID(1), RowExclusiveLock);
	request.slot = table_slot_create(request.table, NULL);
	request.scan = table_beginscan(request.table, GetActiveSnapshot(), 0, NULL);
	if (!table_scan_getnextslot(request.scan, ForwardScanDirection, request.slot))
		elog(ERROR, "the table is empty");
	request.row = ExecCopySlotHeapTuple(request.slot);
	request.tid = request.slot->tts_tid;
	request.page = ReadBuffer(request.table, ItemPointerGetBlockNumber(&request.tid));

	offer_row_changes(&request);
	offer_toasting(&request);
	offer_scanning(&request);
	offer_page_changes(&request);

	ReleaseBuffer(request.page);
	ExecDropSingleTupleTableSlot(request.slot);
	table_endscan(request.scan);
	table_close(request.table, NoLock);
	PG_RETURN_TEXT_P(cstring_to_text(request.offered.data));
}

/* heap_prune(regclass) offers the first page to heap's pruner, while nothing else pins it. */
PG_FUNCTION_INFO_V1(heap_prune);
Datum
heap_prune(PG_FUNCTION_ARGS)
{
	Relation	table = table_open(PG_GETARG_OID(0), AccessShareLock);
	Buffer		page = ReadBuffer(table, 0);

	heap_page_prune_opt(table, page);
	ReleaseBuffer(page);
	table_close(table, NoLock);
	PG_RETURN_VOID();
}

/* load_privately(path text) loads a library behind the server's back. */
PG_FUNCTION_INFO_V1(load_privately);
Datum
load_privately(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(dlopen(text_to_cstring(PG_GETARG_TEXT_PP(0)), RTLD_LAZY) != NULL);
}
