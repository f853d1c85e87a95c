/*-------------------------------------------------------------------------
 *
 * shmem.c
 *	  The shared memory of temp_file_compression = auto.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/shmem.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/ipc.h"
#include "storage/shmem.h"
#include "storage/tempcompress_auto.h"

TempCompressShared *tempcompress_shared = NULL;

Size
TempCompressShmemSize(void)
{
	return TEMPCOMPRESS_SHARED_SIZE;
}

void
TempCompressShmemInit(void)
{
	bool		found;

	tempcompress_shared = ShmemInitStruct("Temporary File Compression",
										  TempCompressShmemSize(), &found);

	for (size_t i = 0; !found && i < TEMPCOMPRESS_SHARED_SIZE / sizeof(pg_atomic_uint64); i++)
		pg_atomic_init_u64((pg_atomic_uint64 *) tempcompress_shared + i, 0);
}
