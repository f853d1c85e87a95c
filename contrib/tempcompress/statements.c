/*-------------------------------------------------------------------------
 *
 * statements.c
 *	  What each statement has spilled.
 *
 * A table of fixed size has an entry for each query ID that has spilled.  When it
 * is full, the one with the lowest peak makes way.  All that a client's statement
 * does is put down to it, also in functions and parallel workers.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/tempcompress/statements.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "stats.h"
#include "storage/fd.h"
#include "storage/tempcompress.h"
#include "tcop/utility.h"
#include "utils/tuplestore.h"

PG_FUNCTION_INFO_V1(tempcompress_query_stats);

#define MAX_STATEMENTS	1000

typedef struct TempCompressStatement
{
	Oid			datid;
	int64		queryid;
	int64		calls;
	int64		raw_bytes;
	int64		stored_bytes;
	int64		taken_back_bytes;
	int64		peak_bytes;
} TempCompressStatement;

typedef struct TempCompressStatements
{
	LWLock		lock;
	int			count;
	TempCompressStatement entries[MAX_STATEMENTS];
} TempCompressStatements;

static PgStat_Kind kind;
static ExecutorRun_hook_type prev_run = NULL;
static ExecutorFinish_hook_type prev_finish = NULL;
static ProcessUtility_hook_type prev_utility = NULL;

static int	depth = 0;			/* of those hooks */

/* The client's statement */
static TimestampTz received = 0;	/* when its message was */
static bool begun = false;		/* has the statement itself been seen? */
static bool counted = false;	/* is it among the calls? */

/* What this process has accounted for */
static int64 seen_blocks = 0;
static TempCompressTotals seen;

static void
statements_init_shmem(void *stats)
{
	TempCompressStatements *table = stats;

	LWLockInitialize(&table->lock, LWTRANCHE_PGSTATS_DATA);
	table->count = 0;
}

void
statements_reset(TimestampTz now)
{
	TempCompressStatements *table = pgstat_get_custom_shmem_data(kind);

	LWLockAcquire(&table->lock, LW_EXCLUSIVE);
	table->count = 0;
	LWLockRelease(&table->lock);
}

/* The table is read as it is. */
static void
statements_snapshot(void)
{
}

static const PgStat_KindInfo kind_info = {
	.name = "tempcompress statements",
	.fixed_amount = true,
	.write_to_file = false,
	.shared_size = sizeof(TempCompressStatements),
	.init_shmem_cb = statements_init_shmem,
	.reset_all_cb = statements_reset,
	.snapshot_cb = statements_snapshot,
};

static TempCompressStatement *
statements_enter(TempCompressStatements *table, int64 queryid)
{
	TempCompressStatement *entry = table->entries;

	for (int i = 0; i < table->count; i++)
	{
		if (table->entries[i].queryid == queryid && table->entries[i].datid == MyDatabaseId)
			return &table->entries[i];
		if (table->entries[i].peak_bytes < entry->peak_bytes)
			entry = &table->entries[i];
	}

	if (table->count < MAX_STATEMENTS)
		entry = &table->entries[table->count++];
	memset(entry, 0, sizeof(*entry));
	entry->datid = MyDatabaseId;
	entry->queryid = queryid;

	return entry;
}

/*
 * Put what has been spilled since the last call down to the client's statement.
 */
void
statements_record(int64 peak)
{
	TempCompressTotals now = {0};
	bool		spilled = pgBufferUsage.temp_blks_written != seen_blocks || peak > 0;
	int64		queryid;

	/* Frames that are only read, or are those of decoding, make no entry. */
	if (!spilled && (uint32) pgTempCompressUsage.changes == seen.changes)
		return;

	tempcompress_totals_add(&now, &pgTempCompressUsage);
	queryid = pgstat_get_my_query_id();
	if (spilled && depth > 0 && queryid != 0 && !in_trial && !IsParallelWorker())
	{
		TempCompressStatements *table = pgstat_get_custom_shmem_data(kind);
		TempCompressStatement *entry;

		LWLockAcquire(&table->lock, LW_EXCLUSIVE);
		entry = statements_enter(table, queryid);
		if (entry->calls == 0 || !counted)
			entry->calls++;
		entry->raw_bytes += now.raw_bytes - seen.raw_bytes;
		entry->stored_bytes += now.stored_bytes - seen.stored_bytes;
		entry->taken_back_bytes += now.taken_back_bytes - seen.taken_back_bytes;
		entry->peak_bytes = Max(entry->peak_bytes, peak);
		LWLockRelease(&table->lock);
		counted = true;
	}
	seen = now;
	seen_blocks = pgBufferUsage.temp_blks_written;
}

/*
 * These go around each part of a statement.  One that fails counts too, above
 * all one that ran out of room.
 *
 * The outermost part need not be the client's own: functions also run in planning
 * and at commit.  So a call begins with a new message, or with a further
 * statement in the same message.
 */
static TempFilesPeak
statements_begin(bool is_first, bool is_clients)
{
	if (depth == 0)
	{
		/* What was written between statements is none of this one's. */
		statements_record(0);

		if (is_first && (received != GetCurrentStatementStartTimestamp() || (is_clients && begun)))
			begun = counted = false;
		received = GetCurrentStatementStartTimestamp();
		begun |= is_clients;
	}
	depth++;

	return BeginTemporaryFilesPeak();
}

static void
statements_end(TempFilesPeak outer)
{
	statements_record(EndTemporaryFilesPeak(outer));
	depth--;
}

static void
statements_run(QueryDesc *queryDesc, ScanDirection direction, uint64 count)
{
	TempFilesPeak outer = statements_begin(!queryDesc->already_executed,
										   queryDesc->plannedstmt->queryId == pgstat_get_my_query_id());

	PG_TRY();
	{
		(prev_run ? prev_run : standard_ExecutorRun) (queryDesc, direction, count);
	}
	PG_FINALLY();
	{
		statements_end(outer);
	}
	PG_END_TRY();
}

static void
statements_finish(QueryDesc *queryDesc)
{
	TempFilesPeak outer = statements_begin(false, false);

	PG_TRY();
	{
		(prev_finish ? prev_finish : standard_ExecutorFinish) (queryDesc);
	}
	PG_FINALLY();
	{
		statements_end(outer);
	}
	PG_END_TRY();
}

static void
statements_utility(PlannedStmt *pstmt, const char *queryString, bool readOnlyTree,
				   ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *queryEnv,
				   DestReceiver *dest, QueryCompletion *qc)
{
	TempFilesPeak outer = statements_begin(true, context == PROCESS_UTILITY_TOPLEVEL);

	PG_TRY();
	{
		(prev_utility ? prev_utility : standard_ProcessUtility) (pstmt, queryString, readOnlyTree,
																 context, params, queryEnv, dest, qc);
	}
	PG_FINALLY();
	{
		statements_end(outer);
	}
	PG_END_TRY();
}

void
statements_init(void)
{
	kind = register_stats(&kind_info);

	prev_run = ExecutorRun_hook;
	ExecutorRun_hook = statements_run;
	prev_finish = ExecutorFinish_hook;
	ExecutorFinish_hook = statements_finish;
	prev_utility = ProcessUtility_hook;
	ProcessUtility_hook = statements_utility;
}

Datum
tempcompress_query_stats(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	TempCompressStatements *copy = palloc_object(TempCompressStatements);
	TempCompressStatements *table;

	check_preloaded();
	InitMaterializedSRF(fcinfo, 0);

	/* Our own result can spill, so don't hold the lock for that. */
	table = pgstat_get_custom_shmem_data(kind);
	LWLockAcquire(&table->lock, LW_SHARED);
	copy->count = table->count;
	memcpy(copy->entries, table->entries, table->count * sizeof(TempCompressStatement));
	LWLockRelease(&table->lock);

	for (TempCompressStatement *entry = copy->entries; entry < copy->entries + copy->count; entry++)
	{
		Datum		values[] = {
			ObjectIdGetDatum(entry->datid), Int64GetDatum(entry->queryid), Int64GetDatum(entry->calls),
			Int64GetDatum(entry->raw_bytes), Int64GetDatum(entry->stored_bytes),
			Int64GetDatum(entry->taken_back_bytes), Int64GetDatum(entry->peak_bytes)
		};
		bool		nulls[lengthof(values)] = {0};

		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}

	return (Datum) 0;
}
