/*-------------------------------------------------------------------------
 *
 * test_usage.c
 *	  SQL access to the process's use of temporary files and memory.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_usage.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "fmgr.h"
#include "storage/fd.h"
#include "storage/tempcompress_auto.h"
#include "storage/tempcompress_internal.h"
#include "test_tempfile.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

static Size peak_allocated = 0;

/*
 * Is anything charged to the budget, or otherwise left of a spill?
 */
PG_FUNCTION_INFO_V1(budget_in_use);
Datum
budget_in_use(PG_FUNCTION_ARGS)
{
	if (tempcompress_reserved_space() != 0)
		PG_RETURN_BOOL(true);
	PG_RETURN_BOOL(tempcompress_memory_room() != TEMPCOMPRESS_BUDGET ||
				   tempcompress_cache_size() != 0);
}

/*
 * disk_charges() returns text
 *
 * Return the stored bytes and the excess of all disks, and the number of
 * directories that have an account.
 */
PG_FUNCTION_INFO_V1(disk_charges);
Datum
disk_charges(PG_FUNCTION_ARGS)
{
	int64		stored = 0;
	int64		excess = 0;
	int			naccounts = 0;

	for (int i = 0; i < TEMPCOMPRESS_MAX_DISKS; i++)
	{
		stored += tempcompress_count(&tempcompress_shared->disks[i].stored);
		excess += tempcompress_count(&tempcompress_shared->disks[i].excess);
	}
	for (int i = 0; i < TEMPCOMPRESS_MAX_ACCOUNTS; i++)
		naccounts += tempcompress_count(&tempcompress_shared->names[i]) != 0;

	PG_RETURN_TEXT_P(cstring_to_text(psprintf("%" PRId64 " %" PRId64 " %d", stored, excess, naccounts)));
}

/* The amount that counts against temp_file_limit */
PG_FUNCTION_INFO_V1(temp_bytes_in_use);
Datum
temp_bytes_in_use(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(GetTemporaryFilesSize());
}

PG_FUNCTION_INFO_V1(frames_encoded);
Datum
frames_encoded(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(total_counts().frames_written);
}

PG_FUNCTION_INFO_V1(frames_decoded);
Datum
frames_decoded(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(total_counts().frames_read);
}

PG_FUNCTION_INFO_V1(bytes_encoded);
Datum
bytes_encoded(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(total_counts().raw_bytes);
}

PG_FUNCTION_INFO_V1(bytes_stored);
Datum
bytes_stored(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(total_counts().stored_bytes);
}

PG_FUNCTION_INFO_V1(bytes_taken_back);
Datum
bytes_taken_back(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(total_counts().taken_back_bytes);
}

static void
sample_memory(void)
{
	Size		allocated = MemoryContextMemAllocated(TopMemoryContext, true);

	peak_allocated = Max(peak_allocated, allocated);
}

/*
 * Sample the process's memory usage, on one in a thousand calls.  Returns
 * true, so that it can be a query's filter.
 */
PG_FUNCTION_INFO_V1(watch_memory);
Datum
watch_memory(PG_FUNCTION_ARGS)
{
	static uint64 ncalls = 0;

	if (ncalls++ % 1000 == 0)
		sample_memory();

	PG_RETURN_BOOL(true);
}

/*
 * Take one more sample, and return the largest.
 */
PG_FUNCTION_INFO_V1(peak_memory);
Datum
peak_memory(PG_FUNCTION_ARGS)
{
	sample_memory();

	PG_RETURN_INT64(peak_allocated);
}
