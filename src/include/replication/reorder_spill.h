/*-------------------------------------------------------------------------
 *
 * reorder_spill.h
 *	  Compressed files for the changes that reorderbuffer.c spills.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/replication/reorder_spill.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef REORDER_SPILL_H
#define REORDER_SPILL_H

#include "lib/ilist.h"
#include "storage/fd.h"
#include "storage/tempcompress.h"

/* The spilled changes of one transaction or subtransaction */
typedef struct ReorderSpill ReorderSpill;

/* All those of a reorder buffer.  It starts as zeroes. */
typedef struct ReorderSpillSet
{
	dlist_head	members;
	File		open_file;		/* the part that was last used, or 0 */
	MemoryContextCallback callback; /* closes that */
} ReorderSpillSet;

/* A file in the slot's directory.  It starts as zeroes. */
typedef struct ReorderSpillFile
{
	TransactionId xid;
	int			nsharers;		/* 0 if it has the changes of "xid" itself */
	TempCompressSpill *compression; /* of the streams in it */
	int64		size;
	int64		charged;		/* see tempcompress_space_grow() */
} ReorderSpillFile;

extern ReorderSpill *ReorderSpillCreate(ReorderSpillSet *set, MemoryContext context,
										TransactionId xid, ReorderSpillFile *shared,
										TransactionId top_xid);
extern void ReorderSpillWrite(ReorderSpill *spill, const void *ptr, size_t size);
extern void ReorderSpillFlush(ReorderSpill *spill);
extern bool ReorderSpillHasMore(ReorderSpill *spill);
extern void ReorderSpillRead(ReorderSpill *spill, void *ptr, size_t size);
extern void ReorderSpillDelete(ReorderSpill *spill);
extern void ReorderSpillRemoveFiles(ReorderSpillSet *set);

#endif							/* REORDER_SPILL_H */
