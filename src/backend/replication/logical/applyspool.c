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
 * for that frame, we note where it is when the subtransaction is first seen.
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

/* The frame in which some subtransactions begin */
typedef struct ApplySpoolMark
{
	uint32		subidx;			/* of the first, in worker.c's array */
	TempCompressMark frame;
} ApplySpoolMark;

/* A compressed changes file */
typedef struct ApplySpool
{
	TransactionId xid;
	TempCompressSpill *spill;	/* NULL if it is another process's */
	TempCompressStream stream;	/* as of the last ApplySpoolEndWrite() */
	List	   *marks;			/* ApplySpoolMarks, in order */
	uint32		marks_moves;	/* the stream's "moves" when they were made */
} ApplySpool;

/* There is at most one for each transaction in progress on the publisher. */
static List *spools = NIL;
static TempCompressSpillSet spills;

/* The one that is being written, if any */
static ApplySpool *open_spool = NULL;
static BufFile *open_file = NULL;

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
		spool_add(xid)->spill = tempcompress_spill_acquire(&spills, ApplyContext);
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
		tempcompress_spill_release(&spills, spool->spill);
	spools = list_delete_ptr(spools, spool);
	list_free_deep(spool->marks);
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

	Assert(spool == NULL || spool != open_spool);

	return spool ? spool->stream : (TempCompressStream)
	{
		0
	};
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

	open_file = file;
	BufFileSetStream(file, open_spool->stream);
	BufFileCompress(file, open_spool->spill, BLCKSZ);
	BufFileSeek(file, 0, 0, SEEK_END);
}

/*
 * Return the last of the open file's marks, or NULL.  If frames have been moved
 * to take space back, the marks are of no use.
 */
static ApplySpoolMark *
spool_last_mark(void)
{
	uint32		moves = BufFileGetCompressed(open_file)->stream.moves;

	if (open_spool->marks_moves != moves)
	{
		list_free_deep(open_spool->marks);
		open_spool->marks = NIL;
		open_spool->marks_moves = moves;
	}

	return open_spool->marks ? llast(open_spool->marks) : NULL;
}

/*
 * Announce that a subtransaction begins at the end of the open file.
 */
void
ApplySpoolNoteSubxact(uint32 subidx)
{
	ApplySpoolMark *mark;
	TempCompressMark end;

	if (open_spool == NULL)
		return;

	mark = spool_last_mark();
	end = BufFileGetCompressed(open_file)->stream.end;
	if (mark == NULL || mark->frame.pos < end.pos)
	{
		MemoryContext oldcontext = MemoryContextSwitchTo(ApplyContext);

		mark = palloc_object(ApplySpoolMark);
		mark->subidx = subidx;
		mark->frame = end;
		open_spool->marks = lappend(open_spool->marks, mark);
		MemoryContextSwitchTo(oldcontext);
	}
}

/*
 * Discard what the open file has from where a subtransaction begins.  Returns
 * false if it is not compressed, and the caller must truncate it.
 */
bool
ApplySpoolAbort(uint32 subidx, int fileno, int64 offset)
{
	ApplySpoolMark *mark;

	if (open_spool == NULL)
		return false;

	while ((mark = spool_last_mark()) != NULL)
	{
		if (mark->subidx <= subidx)
			tempcompress_reader_hint(BufFileGetCompressed(open_file)->reader, mark->frame);
		if (mark->subidx < subidx)
			break;

		open_spool->marks = list_delete_last(open_spool->marks);
		pfree(mark);
	}
	BufFileCutStream(open_file, fileno * BUFFILE_SEGMENT_SIZE + offset);

	return true;
}

/*
 * Call this before closing a file that may have been opened for writing.
 */
void
ApplySpoolEndWrite(void)
{
	if (open_spool != NULL)
		open_spool->stream = BufFileFinishStream(open_file);
	open_spool = NULL;
}
