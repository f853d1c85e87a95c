/*-------------------------------------------------------------------------
 *
 * stats.c
 *	  Counts of frames, for the session and for each database.
 *
 * The counts for databases are a custom kind of cumulative statistics, so they
 * go away with their database.  They are left out of the statistics file,
 * because a server without this module would discard that file as a whole.
 *
 * Every process adds the frames that it handles itself, as it goes.  Thus
 * parallel workers are counted once, and a query that fails is counted too.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/tempcompress/stats.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "replication/walsender.h"
#include "stats.h"
#include "storage/tempcompress.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

PG_FUNCTION_INFO_V1(tempcompress_stats);
PG_FUNCTION_INFO_V1(tempcompress_database_stats);
PG_FUNCTION_INFO_V1(tempcompress_server_stats_reset);

typedef struct TempCompressSharedStats
{
	PgStatShared_Common header;
	TempCompressUsage usage;
} TempCompressSharedStats;

static bool flush_pending(PgStat_EntryRef *entry, bool nowait);

static const PgStat_KindInfo stats_kind_info = {
	.name = "tempcompress",
	.fixed_amount = false,
	.write_to_file = false,
	.accessed_across_databases = true,
	.shared_size = sizeof(TempCompressSharedStats),
	.shared_data_off = offsetof(TempCompressSharedStats, usage),
	.shared_data_len = sizeof(TempCompressUsage),
	.pending_size = sizeof(TempCompressUsage),
	.flush_pending_cb = flush_pending,
};

bool		in_trial = false;

static PgStat_Kind stats_kind = PGSTAT_KIND_INVALID;
static TempCompressUsage_hook_type prev_usage_hook = NULL;

static bool
flush_pending(PgStat_EntryRef *entry, bool nowait)
{
	TempCompressSharedStats *shared = (TempCompressSharedStats *) entry->shared_stats;

	if (!pgstat_lock_entry(entry, nowait))
		return false;
	tempcompress_usage_add(&shared->usage, entry->pending);
	pgstat_unlock_entry(entry);

	memset(entry->pending, 0, sizeof(TempCompressUsage));

	return true;
}

static void
count_frame(const TempCompressUsage *usage)
{
	PgStat_EntryRef *entry;

	if (prev_usage_hook)
		prev_usage_hook(usage);
	if (in_trial)
		return;

	entry = pgstat_prep_pending_entry(stats_kind, MyDatabaseId, InvalidOid, NULL);
	tempcompress_usage_add(entry->pending, usage);

	/*
	 * If the entry is busy, leave this to the next frame or to
	 * pgstat_report_stat().  But a walsender may not get there for weeks.
	 */
	flush_pending(entry, !am_walsender);
}

/*
 * Our IDs are never stored, so any that is free will do.
 */
PgStat_Kind
register_stats(const PgStat_KindInfo *info)
{
	PgStat_Kind kind = PGSTAT_KIND_CUSTOM_MAX;

	while (kind > PGSTAT_KIND_CUSTOM_MIN && pgstat_get_kind_info(kind) != NULL)
		kind--;
	pgstat_register_kind(kind, info);

	return kind;
}

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;

	stats_kind = register_stats(&stats_kind_info);
	statements_init();

	prev_usage_hook = TempCompressUsage_hook;
	TempCompressUsage_hook = count_frame;
}

void
check_preloaded(void)
{
	if (stats_kind == PGSTAT_KIND_INVALID)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("tempcompress must be loaded via \"shared_preload_libraries\" to keep server statistics"));
}

/*
 * Make the function return a row for each method.
 */
static void
return_usage(FunctionCallInfo fcinfo, const TempCompressUsage *usage)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);

	for (int method = 0; method < NUM_TEMP_METHODS; method++)
	{
		const TempCompressCounts *counts = &usage->methods[method];
		Datum		values[8];
		bool		nulls[8] = {0};

		values[0] = CStringGetTextDatum(tempcompress_method_name(method));
		values[1] = Int64GetDatum(counts->frames_written);
		values[2] = Int64GetDatum(counts->raw_bytes);
		values[3] = Int64GetDatum(counts->stored_bytes);
		values[4] = Int64GetDatum(counts->frames_read);
		values[5] = Float8GetDatum(INSTR_TIME_GET_MILLISEC(counts->encode_time));
		values[6] = Float8GetDatum(INSTR_TIME_GET_MILLISEC(counts->decode_time));
		values[7] = Int64GetDatum(counts->taken_back_bytes);

		/* Before version 1.2, the descriptor leaves out the last column. */
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
}

/*
 * Report the frames that this session has written and read.
 */
Datum
tempcompress_stats(PG_FUNCTION_ARGS)
{
	return_usage(fcinfo, &pgTempCompressUsage);

	return (Datum) 0;
}

/*
 * Report the frames of all processes that have used a database.
 */
Datum
tempcompress_database_stats(PG_FUNCTION_ARGS)
{
	TempCompressUsage usage = {0};
	PgStat_EntryRef *entry;

	check_preloaded();

	entry = pgstat_get_entry_ref(stats_kind, PG_GETARG_OID(0), InvalidOid, false, NULL);
	if (entry != NULL)
	{
		pgstat_lock_entry_shared(entry, false);
		usage = ((TempCompressSharedStats *) entry->shared_stats)->usage;
		pgstat_unlock_entry(entry);
	}
	return_usage(fcinfo, &usage);

	return (Datum) 0;
}

/*
 * Set the counts of all databases to zero, and forget the statements.
 */
Datum
tempcompress_server_stats_reset(PG_FUNCTION_ARGS)
{
	check_preloaded();
	pgstat_reset_of_kind(stats_kind);
	statements_reset(0);

	PG_RETURN_VOID();
}
