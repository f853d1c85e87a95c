/*-------------------------------------------------------------------------
 *
 * applyspool.c
 *	  Compression of the files in which apply workers keep streamed transactions.
 *
 * worker.c opens a transaction's changes file for every stream segment, for every
 * subtransaction that aborts, and to apply it.  If the file is compressed, we keep
 * its TempCompressStream in between.  Otherwise these functions do nothing.
 *
 * An abort truncates the file where the subtransaction began.  So as not to search
 * for that frame from the start, we also keep an index.
 *
 * Any error ends an apply worker, so we need not clean up after one.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/replication/logical/applyspool.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "nodes/pg_list.h"
#include "replication/applyspool.h"
#include "replication/worker_internal.h"

/* A compressed changes file */
typedef struct ApplySpool
{
	TransactionId xid;
	TempCompressSpill *spill;	/* NULL if it is another process's */
	TempCompressStream stream;	/* as of the last ApplySpoolEndWrite() */
	TempCompressIndex index;
} ApplySpool;

/* There is at most one for each transaction in progress on the publisher. */
static List *spools = NIL;

/* The one that is being written, if any */
static ApplySpool *open_spool = NULL;

static ApplySpool *
spool_find(TransactionId xid)
{
	foreach_ptr(ApplySpool, spool, spools)
	{
		if (spool->xid == xid)
			return spool;
	}

	return NULL;
}

static ApplySpool *
spool_add(TransactionId xid)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(ApplyContext);
	ApplySpool *spool = palloc0_object(ApplySpool);

	spool->xid = xid;
	spools = lappend(spools, spool);
	MemoryContextSwitchTo(oldcontext);

	return spool;
}

/*
 * Decide whether a transaction's new file is compressed.  Later changes to
 * temp_file_compression do not affect it.
 */
void
ApplySpoolCreate(TransactionId xid)
{
	/* As in buffile.c, the new file replaces any of the same name. */
	ApplySpoolForget(xid);

	if (temp_file_compression != TEMP_COMPRESSION_NONE)
	{
		ApplySpool *spool = spool_add(xid);

		spool->spill = tempcompress_spill_create(ApplyContext, temp_file_compression);
		tempcompress_spill_set_exempt(spool->spill);
	}
}

/*
 * Call this when a transaction's file is no longer needed.
 */
void
ApplySpoolForget(TransactionId xid)
{
	ApplySpool *spool = spool_find(xid);

	if (spool == NULL)
		return;

	Assert(spool != open_spool);
	if (spool->spill != NULL)
		tempcompress_spill_free(spool->spill);
	spools = list_delete_ptr(spools, spool);
	pfree(spool);
}

/*
 * Return what another process needs to read a transaction's closed file.  That
 * is all zeroes if the file is not compressed.
 */
TempCompressStream
ApplySpoolExport(TransactionId xid)
{
	ApplySpool *spool = spool_find(xid);
	TempCompressStream none = {0};

	Assert(spool == NULL || spool != open_spool);

	return spool ? spool->stream : none;
}

/*
 * Take over the result of that, until ApplySpoolForget().
 */
void
ApplySpoolImport(TransactionId xid, TempCompressStream stream)
{
	if (stream.id != 0)
		spool_add(xid)->stream = stream;
}

/*
 * Call this on a transaction's file that has just been opened for reading.
 */
void
ApplySpoolBeginRead(TransactionId xid, BufFile *file)
{
	ApplySpool *spool = spool_find(xid);

	if (spool != NULL)
		BufFileSetStream(file, spool->stream);
}

/*
 * Likewise for appending or truncating, which is done to one file at a time.
 */
void
ApplySpoolBeginWrite(TransactionId xid, BufFile *file)
{
	Assert(open_spool == NULL);

	open_spool = spool_find(xid);
	if (open_spool == NULL)
		return;

	BufFileSetStream(file, open_spool->stream);
	BufFileCompress(file, open_spool->spill, BLCKSZ);
	tempcompress_reader_use_index(BufFileGetCompressed(file)->reader, open_spool->spill, &open_spool->index);
	BufFileSeek(file, 0, 0, SEEK_END);
}

/*
 * Like BufFileTruncateFileSet(), for a file that has been passed to that.
 */
void
ApplySpoolTruncate(BufFile *file, int fileno, int64 offset)
{
	if (open_spool != NULL)
		BufFileCutStream(file, fileno * BUFFILE_SEGMENT_SIZE + offset);
	else
		BufFileTruncateFileSet(file, fileno, offset);
}

/*
 * Call this before closing a file that may have been opened for writing.
 */
void
ApplySpoolEndWrite(BufFile *file)
{
	if (open_spool != NULL)
	{
		tempcompress_writer_flush(BufFileGetCompressed(file)->cursor.writer);
		open_spool->stream = BufFileGetCompressed(file)->stream;
	}
	open_spool = NULL;
}
