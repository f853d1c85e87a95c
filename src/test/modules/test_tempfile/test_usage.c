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

#include "executor/instrument.h"
#include "fmgr.h"
#include "test_tempfile.h"
#include "utils/memutils.h"

static Size peak_allocated = 0;

PG_FUNCTION_INFO_V1(temp_blocks_written);
Datum
temp_blocks_written(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(pgBufferUsage.temp_blks_written);
}

PG_FUNCTION_INFO_V1(frames_encoded);
Datum
frames_encoded(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(count_frames_encoded());
}

PG_FUNCTION_INFO_V1(frames_decoded);
Datum
frames_decoded(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(count_frames_decoded());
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
	{
		Size		allocated = MemoryContextMemAllocated(TopMemoryContext, true);

		peak_allocated = Max(peak_allocated, allocated);
	}

	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(peak_memory);
Datum
peak_memory(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(peak_allocated);
}
