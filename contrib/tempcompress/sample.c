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
#include "executor/spi.h"
#include "port/pg_bitutils.h"
#include "sample.h"
#include "storage/tempcompress.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/typcache.h"

#define MAX_SAMPLE_BYTES	((size_t) MAX_SAMPLE_FRAMES * COMPRESS_BLCKSZ)

/* The frame that is being filled for one of the files that we imitate. */
typedef struct SampleFile
{
	size_t		len;
	char		data[COMPRESS_BLCKSZ];
} SampleFile;

typedef struct SampleReceiver
{
	DestReceiver pub;
	SpillSample *sample;
	MemoryContext row_context;
	SampleFile *files;
	int			nfiles;			/* a power of two */
	int64		nframes;		/* filled so far, in all files */
	int64		interval;		/* we keep one in this many */

	/* Are they the batch files of a hash join? */
	bool		hashed;
	FmgrInfo   *hash_function;
	Oid			hash_collation;
} SampleReceiver;

/*
 * Add a frame to the sample.  If that fills it, drop every other one.
 */
static void
sample_keep(SampleReceiver *receiver, const SampleFile *file)
{
	SpillSample *sample = receiver->sample;

	memcpy(sample->data + sample->len, file->data, file->len);
	sample->len += file->len;

	if (sample->len == MAX_SAMPLE_BYTES)
	{
		sample->len /= 2;
		for (size_t i = 1; i < MAX_SAMPLE_FRAMES / 2; i++)
			memcpy(sample->data + i * COMPRESS_BLCKSZ,
				   sample->data + 2 * i * COMPRESS_BLCKSZ, COMPRESS_BLCKSZ);
		receiver->interval *= 2;
	}
}

/*
 * Pretend to append to a file.
 */
static void
sample_write(SampleReceiver *receiver, SampleFile *file, const void *ptr,
			 size_t size)
{
	receiver->sample->total_bytes += size;

	while (size > 0)
	{
		size_t		n = Min(size, COMPRESS_BLCKSZ - file->len);

		memcpy(file->data + file->len, ptr, n);
		file->len += n;
		ptr = (const char *) ptr + n;
		size -= n;

		if (file->len == COMPRESS_BLCKSZ)
		{
			if (receiver->nframes++ % receiver->interval == 0)
				sample_keep(receiver, file);
			file->len = 0;
		}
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

	sample_write(receiver, receiver->files, &len, sizeof(len));
	sample_write(receiver, receiver->files,
				 (char *) tuple + MINIMAL_TUPLE_DATA_OFFSET, body_len);
}

/*
 * Write a row as a hash join does.
 */
static void
sample_hashed_row(SampleReceiver *receiver, MinimalTuple tuple,
				  TupleTableSlot *slot)
{
	bool		isnull;
	Datum		key = slot_getattr(slot, 1, &isnull);
	uint32		hash = 0;
	SampleFile *file;

	if (!isnull)
		hash = DatumGetUInt32(FunctionCall1Coll(receiver->hash_function,
												receiver->hash_collation, key));

	/* A join's input is usually projected, which leaves no junk here. */
	memset(tuple->mt_padding, 0, sizeof(tuple->mt_padding));

	/* The batch is given by the bits above those of the bucket. */
	file = &receiver->files[(hash >> 16) % receiver->nfiles];
	sample_write(receiver, file, &hash, sizeof(hash));
	sample_write(receiver, file, tuple, tuple->t_len);
}

static void
sample_startup(DestReceiver *self, int operation, TupleDesc desc)
{
	SampleReceiver *receiver = (SampleReceiver *) self;
	Form_pg_attribute key;
	TypeCacheEntry *type;

	if (!receiver->hashed)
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

	if (receiver->hashed)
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
execute_select(const char *query, void *options)
{
	SPIPlanPtr	plan;
	int			result;

	/* Even a SELECT can change things, through the functions that it calls. */
	XactReadOnly = true;

	SPI_connect();

	plan = SPI_prepare(query, 0, NULL);
	if (plan == NULL)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));

	if (!SPI_is_cursor_plan(plan) ||
		((CachedPlanSource *) linitial(SPI_plan_get_plan_sources(plan)))->commandTag != CMDTAG_SELECT)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("query must be a single SELECT, VALUES or TABLE command that returns rows"));

	result = SPI_execute_plan_extended(plan, options);
	if (result < 0)
		elog(ERROR, "SPI_execute_plan_extended failed: %s",
			 SPI_result_code_string(result));

	SPI_finish();
}

/*
 * Run a query for at most max_rows rows, and sample them into the current
 * memory context.
 *
 * If hash_batches is not zero, the sample is of that many batch files of a
 * hash join on the first column.
 */
void
sample_query(SpillSample *sample, const char *query, int hash_batches,
			 int64 max_rows)
{
	SampleReceiver receiver = {
		.pub.receiveSlot = sample_receive,
		.pub.rStartup = sample_startup,
		.pub.rShutdown = sample_do_nothing,
		.pub.rDestroy = sample_do_nothing,
		.pub.mydest = DestNone,
		.sample = sample,
		.interval = 1,
		.hashed = hash_batches > 0,
	};
	SPIExecuteOptions options = {.tcount = max_rows,.dest = &receiver.pub};
	ErrorData  *error;

	sample->total_bytes = 0;
	sample->data = palloc(MAX_SAMPLE_BYTES);
	sample->len = 0;

	receiver.nfiles = pg_nextpower2_32(Min(Max(hash_batches, 1), MAX_SAMPLE_FILES));
	receiver.files = palloc0_array(SampleFile, receiver.nfiles);
	receiver.row_context = AllocSetContextCreate(CurrentMemoryContext,
												 "tempcompress row",
												 ALLOCSET_DEFAULT_SIZES);
	error = run_and_roll_back(execute_select, query, &options);
	if (error != NULL)
		ReThrowError(error);
	MemoryContextDelete(receiver.row_context);

	/* If no frame was filled, make do with part of one. */
	for (int i = 0; i < receiver.nfiles && sample->len == 0; i++)
		sample_keep(&receiver, &receiver.files[i]);
	pfree(receiver.files);
}
