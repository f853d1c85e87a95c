/*-------------------------------------------------------------------------
 *
 * applyspool.c
 *	  The files in which apply workers keep streamed transactions.
 *
 * A transaction's changes file is opened and closed for every stream segment,
 * and for every subtransaction that aborts.  If it is not compressed, these
 * functions do just what their counterparts in buffile.c do.
 *
 * A compressed file is only suspended in between, and we keep its BufFile.
 * That way its last frame goes on filling up, however small the segments are,
 * and truncating it needs no search from the start.
 *
 * A parallel apply worker cannot go by its own temp_file_compression, which may
 * differ from what the leader's was.  It tells a compressed file by its name.
 *
 * Any error ends an apply worker, so we need not clean up after one.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/replication/logical/applyspool.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <fcntl.h>

#include "access/xact.h"
#include "nodes/pg_list.h"
#include "replication/applyspool.h"
#include "replication/worker_internal.h"
#include "storage/tempcompress_internal.h"

/* A compressed file that this process has created */
typedef struct ApplySpool
{
	BufFile    *file;
	char		name[FLEXIBLE_ARRAY_MEMBER];	/* as our callers know it */
} ApplySpool;

/* There is at most one for each transaction in progress on the publisher. */
static List *spools = NIL;

static void
compressed_name(char *path, const char *name)
{
	snprintf(path, MAXPGPATH, "compressed-%s", name);
}

static ApplySpool *
find_spool(const char *name)
{
	foreach_ptr(ApplySpool, spool, spools)
	{
		if (strcmp(spool->name, name) == 0)
			return spool;
	}

	return NULL;
}

/*
 * Create a file, and compress it if temp_file_compression says so.  Later
 * changes to the setting do not affect the file.
 */
BufFile *
ApplySpoolCreate(FileSet *fileset, const char *name)
{
	char		path[MAXPGPATH];
	ApplySpool *spool;
	MemoryContext oldcontext;

	/* As in buffile.c, the new file replaces any of the same name. */
	if (find_spool(name) != NULL)
		ApplySpoolDelete(fileset, name);

	if (temp_file_compression == TEMP_COMPRESSION_NONE)
		return BufFileCreateFileSet(fileset, name);

	oldcontext = MemoryContextSwitchTo(ApplyContext);
	spool = palloc(offsetof(ApplySpool, name) + strlen(name) + 1);
	strcpy(spool->name, name);
	compressed_name(path, name);

	spool->file = BufFileCreateCompressedFileSet(fileset, path, temp_file_compression,
												 COMPRESS_BLCKSZ - TEMPCOMPRESS_RAW_HEADER);

	spools = lappend(spools, spool);
	MemoryContextSwitchTo(oldcontext);

	return spool->file;
}

/*
 * Open a file, positioned at its start.  If it was created by another process,
 * that must have exported it, and the mode must be O_RDONLY.
 */
BufFile *
ApplySpoolOpen(FileSet *fileset, const char *name, int mode)
{
	ApplySpool *spool = find_spool(name);

	if (spool != NULL)
	{
		BufFileResumeFileSet(spool->file);
		return spool->file;
	}

	if (am_parallel_apply_worker())
	{
		char		path[MAXPGPATH];
		BufFile    *probe;

		compressed_name(path, name);
		probe = BufFileOpenFileSet(fileset, path, O_RDONLY, true);
		if (probe != NULL)
		{
			BufFileClose(probe);
			return BufFileOpenCompressedFileSet(fileset, path);
		}
	}

	return BufFileOpenFileSet(fileset, name, mode, false);
}

/*
 * Close a file.  This must be done before the end of the local transaction.
 */
void
ApplySpoolClose(BufFile *file)
{
	foreach_ptr(ApplySpool, spool, spools)
	{
		if (spool->file == file)
		{
			BufFileSuspendFileSet(file);
			return;
		}
	}

	BufFileClose(file);
}

/*
 * Complete a closed file, so that a parallel apply worker can open it.  Must be
 * called outside a transaction.
 */
void
ApplySpoolExport(const char *name)
{
	ApplySpool *spool = find_spool(name);

	if (spool == NULL)
		return;

	StartTransactionCommand();
	BufFileResumeFileSet(spool->file);
	BufFileExportFileSet(spool->file);
	BufFileSuspendFileSet(spool->file);
	CommitTransactionCommand();
}

/*
 * Delete a closed file that this process has created.
 */
void
ApplySpoolDelete(FileSet *fileset, const char *name)
{
	ApplySpool *spool = find_spool(name);

	if (spool == NULL)
	{
		BufFileDeleteFileSet(fileset, name, false);
		return;
	}

	BufFileDeleteSuspended(spool->file);
	spools = list_delete_ptr(spools, spool);
	pfree(spool);
}
