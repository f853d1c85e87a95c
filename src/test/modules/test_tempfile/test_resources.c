/*-------------------------------------------------------------------------
 *
 * test_resources.c
 *	  SQL access to what a process must give back after using temporary files.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_resources.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "fmgr.h"
#include "storage/fd.h"
#include "test_tempfile.h"
#include "utils/memutils.h"

/*
 * temp_bytes_in_use() returns int8
 *
 * Return the amount that counts against temp_file_limit.
 */
PG_FUNCTION_INFO_V1(temp_bytes_in_use);
Datum
temp_bytes_in_use(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(GetTemporaryFilesSize());
}

/*
 * frame_buffers_free() returns int4
 *
 * Return the number of full-size frame buffers that could still be reserved.
 */
PG_FUNCTION_INFO_V1(frame_buffers_free);
Datum
frame_buffers_free(PG_FUNCTION_ARGS)
{
	MemoryContext reserved = reserve_all_frames();
	int			count = 0;

	for (MemoryContext c = reserved->firstchild; c != NULL; c = c->nextchild)
		count++;
	MemoryContextDelete(reserved);

	PG_RETURN_INT32(count);
}
