/*-------------------------------------------------------------------------
 *
 * sample.c
 *	  Sampling what a query's rows would put in a temporary file.
 *
 * How well rows compress depends on their neighbors, so we cannot sample them
 * one by one.  We lay all of them out as the executor would, and keep whole
 * frames at regular intervals.  The interval doubles whenever the sample is
 * full, so that it covers the whole result however long that turns out to be.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/tempcompress/sample.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "sample.h"
#include "storage/tempframe.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/resowner.h"
#include "utils/typcache.h"

#define MAX_SAMPLE_BYTES	((size_t) MAX_SAMPLE_FRAMES * COMPRESS_BLCKSZ)

typedef struct SampleReceiver
{
	DestReceiver pub;
	SpillSample *sample;
	MemoryContext row_context;
	int64		file_size;		/* of the file that we imitate */
	int64		interval;		/* we keep one in this many of its frames */

	/* If that is a batch file of a hash join */
	int			hash_batches;
	int			batch;			/* which one, or -1 before the first row */
	FmgrInfo   *hash_function;
	Oid			hash_collation;
} SampleReceiver;

/*
 * Drop every other frame from a full sample.
 */
static void
sample_thin_out(SampleReceiver *receiver)
{
	SpillSample *sample = receiver->sample;

	sample->len /= 2;
	for (size_t to = COMPRESS_BLCKSZ; to < sample->len; to += COMPRESS_BLCKSZ)
		memcpy(sample->data + to, sample->data + 2 * to, COMPRESS_BLCKSZ);
	receiver->interval *= 2;
}

/*
 * Pretend to append to the file.
 */
static void
sample_write(SampleReceiver *receiver, const void *ptr, size_t size)
{
	SpillSample *sample = receiver->sample;

	while (size > 0)
	{
		size_t		room = COMPRESS_BLCKSZ - receiver->file_size % COMPRESS_BLCKSZ;
		size_t		n = Min(size, room);

		if (receiver->file_size / COMPRESS_BLCKSZ % receiver->interval == 0)
		{
			memcpy(sample->data + sample->len, ptr, n);
			sample->len += n;
			if (sample->len == MAX_SAMPLE_BYTES)
				sample_thin_out(receiver);
		}

		receiver->file_size += n;
		ptr = (const char *) ptr + n;
		size -= n;
	}
}

/*
 * Write a row as tuplestores and sorts do.
 */
static void
sample_stored_row(SampleReceiver *receiver, MinimalTuple tuple)
{
	size_t		body_len = tuple->t_len - MINIMAL_TUPLE_DATA_OFFSET;
	uint32		len = sizeof(len) + body_len;

	receiver->sample->total_bytes += len;
	sample_write(receiver, &len, sizeof(len));
	sample_write(receiver, (char *) tuple + MINIMAL_TUPLE_DATA_OFFSET, body_len);
}

/*
 * Write a row as a hash join does, if it is in the same batch as the first.
 */
static void
sample_hashed_row(SampleReceiver *receiver, MinimalTuple tuple,
				  TupleTableSlot *slot)
{
	bool		isnull;
	Datum		key = slot_getattr(slot, 1, &isnull);
	uint32		hash = 0;
	int			batch;

	if (!isnull)
		hash = DatumGetUInt32(FunctionCall1Coll(receiver->hash_function,
												receiver->hash_collation, key));
	batch = murmurhash32(hash) % receiver->hash_batches;
	if (receiver->batch < 0)
		receiver->batch = batch;

	receiver->sample->total_bytes += sizeof(hash) + tuple->t_len;
	if (batch == receiver->batch)
	{
		sample_write(receiver, &hash, sizeof(hash));
		sample_write(receiver, tuple, tuple->t_len);
	}
}

static void
sample_startup(DestReceiver *self, int operation, TupleDesc desc)
{
	SampleReceiver *receiver = (SampleReceiver *) self;
	Form_pg_attribute key;
	TypeCacheEntry *type;

	if (receiver->hash_batches == 0)
		return;

	if (desc->natts == 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("query must return a column to hash"));

	key = TupleDescAttr(desc, 0);
	type = lookup_type_cache(key->atttypid, TYPECACHE_HASH_PROC_FINFO);
	if (!OidIsValid(type->hash_proc))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("could not identify a hash function for type %s",
					   format_type_be(key->atttypid)));

	receiver->hash_function = &type->hash_proc_finfo;
	receiver->hash_collation = key->attcollation;
}

static bool
sample_receive(TupleTableSlot *slot, DestReceiver *self)
{
	SampleReceiver *receiver = (SampleReceiver *) self;
	MemoryContext oldcontext = MemoryContextSwitchTo(receiver->row_context);
	MinimalTuple tuple = ExecCopySlotMinimalTuple(slot);

	if (receiver->hash_batches > 0)
		sample_hashed_row(receiver, tuple, slot);
	else
		sample_stored_row(receiver, tuple);

	MemoryContextSwitchTo(oldcontext);
	MemoryContextReset(receiver->row_context);

	return true;
}

static void
sample_do_nothing(DestReceiver *self)
{
}

static void
execute_select(const char *query, DestReceiver *dest)
{
	SPIExecuteOptions options = {.dest = dest};
	SPIPlanPtr	plan;
	int			result;

	SPI_connect();

	plan = SPI_prepare(query, 0, NULL);
	if (plan == NULL)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));

	if (!SPI_is_cursor_plan(plan) ||
		((CachedPlanSource *) linitial(SPI_plan_get_plan_sources(plan)))->commandTag != CMDTAG_SELECT)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("query must be a single SELECT, VALUES or TABLE command that returns rows"));

	result = SPI_execute_plan_extended(plan, &options);
	if (result < 0)
		elog(ERROR, "SPI_execute_plan_extended failed: %s",
			 SPI_result_code_string(result));

	SPI_finish();
}

/*
 * Even a SELECT can change things, through the functions that it calls.  So
 * run it in a subtransaction that is read-only, and roll that back.
 */
static void
execute_read_only(const char *query, DestReceiver *dest)
{
	MemoryContext oldcontext = CurrentMemoryContext;
	ResourceOwner oldowner = CurrentResourceOwner;
	ErrorData  *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	XactReadOnly = true;

	PG_TRY();
	{
		execute_select(query, dest);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(oldcontext);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(oldcontext);
	CurrentResourceOwner = oldowner;

	if (error != NULL)
		ReThrowError(error);
}

/*
 * Run a query, and sample its rows into the current memory context.
 *
 * If hash_batches is not zero, the sample is of one of that many batch files
 * of a hash join on the first column.
 */
void
sample_query(SpillSample *sample, const char *query, int hash_batches)
{
	SampleReceiver receiver = {
		.pub.receiveSlot = sample_receive,
		.pub.rStartup = sample_startup,
		.pub.rShutdown = sample_do_nothing,
		.pub.rDestroy = sample_do_nothing,
		.pub.mydest = DestNone,
		.sample = sample,
		.interval = 1,
		.hash_batches = hash_batches,
		.batch = -1,
	};

	sample->total_bytes = 0;
	sample->data = palloc(MAX_SAMPLE_BYTES);
	sample->len = 0;

	receiver.row_context = AllocSetContextCreate(CurrentMemoryContext,
												 "tempcompress row",
												 ALLOCSET_DEFAULT_SIZES);
	execute_read_only(query, &receiver.pub);
	MemoryContextDelete(receiver.row_context);
}
