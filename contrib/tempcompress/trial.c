/*-------------------------------------------------------------------------
 *
 * trial.c
 *	  Running a statement under each value of temp_file_compression.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/tempcompress/trial.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "sample.h"
#include "stats.h"
#include "storage/buffile_compress.h"
#include "storage/tempcompress.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/pg_rusage.h"
#include "utils/plancache.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

PG_FUNCTION_INFO_V1(tempcompress_trial);

#define MICROSEC(tv)	((tv).tv_sec * INT64CONST(1000000) + (tv).tv_usec)

/*
 * Compressed sizes tell of the data, so they take the setting's privilege.
 */
void
check_may_compress(void)
{
	if (pg_parameter_aclcheck("temp_file_compression", GetUserId(), ACL_SET) != ACLCHECK_OK)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to measure compression"),
				errdetail("Only roles with the %s privilege on parameter \"%s\" may measure compression.",
						  "SET", "temp_file_compression"));
}

/*
 * Call a function in a subtransaction, and roll that back.  Returns its error,
 * if any.
 */
ErrorData *
run_and_roll_back(void (*run) (const char *sql, void *arg), const char *sql, void *arg)
{
	MemoryContext oldcontext = CurrentMemoryContext;
	ResourceOwner oldowner = CurrentResourceOwner;
	ErrorData  *volatile error = NULL;
	bool		was_in_trial = in_trial;

	/* What it spills is no part of the server's work. */
	statements_record(0);
	BeginInternalSubTransaction(NULL);
	in_trial = true;

	PG_TRY();
	{
		run(sql, arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(oldcontext);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	RollbackAndReleaseCurrentSubTransaction();
	statements_record(0);
	in_trial = was_in_trial;
	MemoryContextSwitchTo(oldcontext);
	CurrentResourceOwner = oldowner;

	return error;
}

static void
run_statement(const char *statement, void *setting)
{
	SPIExecuteOptions options = {.dest = None_Receiver};
	int			result;

	/* We could not tell the CPU time of parallel workers. */
	SetConfigOption("max_parallel_workers_per_gather", "0", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("max_parallel_workers", "0", PGC_USERSET, PGC_S_SESSION);
	SetConfigOption("temp_file_compression", setting, PGC_SUSET, PGC_S_SESSION);
	ResetPlanCache();

	SPI_connect();
	result = SPI_execute_extended(statement, &options);
	if (result < 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot try a transaction command, or COPY to or from the client"));
	SPI_finish();
}

static int64
taken_back_bytes(void)
{
	int64		bytes = 0;

	for (int i = 0; i < NUM_TEMP_METHODS; i++)
		bytes += pgTempCompressUsage.methods[i].taken_back_bytes;

	return bytes;
}

/*
 * Report what a statement spills, and the time it takes, under each setting.
 */
Datum
tempcompress_trial(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	char	   *statement = text_to_cstring(PG_GETARG_TEXT_PP(0));

	check_may_compress();
	InitMaterializedSRF(fcinfo, 0);

	for (int i = TEMP_COMPRESSION_NONE; i <= TEMP_COMPRESSION_AUTO; i++)
	{
		const char *setting = i == TEMP_COMPRESSION_AUTO ? "auto" : tempcompress_method_name(i);
		int64		written = BufFileBytesWritten;
		int64		taken_back = taken_back_bytes();
		PGRUsage	start;
		PGRUsage	end;
		ErrorData  *error;
		TempFilesPeak outer;
		Datum		values[7];
		bool		nulls[7] = {0};

		if (i != TEMP_COMPRESSION_NONE && i != TEMP_COMPRESSION_AUTO &&
			!tempcompress_method_supported(i))
			continue;

		outer = BeginTemporaryFilesPeak();
		pg_rusage_init(&start);
		error = run_and_roll_back(run_statement, statement, unconstify(char *, setting));
		pg_rusage_init(&end);
		values[6] = Int64GetDatum(GetTemporaryFilesPeak());

		/* Nor is that our caller's peak. */
		BeginTemporaryFilesPeak();
		EndTemporaryFilesPeak(outer);

		/* Plans that were cached meanwhile are all serial. */
		ResetPlanCache();

		/* To run out of room is a result; the next setting may do better. */
		if (error != NULL && error->sqlerrcode != ERRCODE_DISK_FULL &&
			error->sqlerrcode != ERRCODE_CONFIGURATION_LIMIT_EXCEEDED)
			ReThrowError(error);

		values[0] = CStringGetTextDatum(setting);
		values[1] = Int64GetDatum(BufFileBytesWritten - written);
		values[2] = Int64GetDatum(taken_back_bytes() - taken_back);
		values[3] = Float8GetDatum((MICROSEC(end.ru.ru_utime) - MICROSEC(start.ru.ru_utime) +
									MICROSEC(end.ru.ru_stime) - MICROSEC(start.ru.ru_stime)) / 1000.0);
		values[4] = Float8GetDatum((MICROSEC(end.tv) - MICROSEC(start.tv)) / 1000.0);
		values[5] = error ? CStringGetTextDatum(error->message) : (Datum) 0;
		nulls[5] = error == NULL;
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}

	return (Datum) 0;
}
