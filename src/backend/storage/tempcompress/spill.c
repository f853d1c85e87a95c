/*-------------------------------------------------------------------------
 *
 * spill.c
 *	  Spills, the groups of streams that belong to one operation.
 *
 * The streams of a spill hold similar rows, so what is learned from one frame
 * serves them all.  It dies with the spill, and cannot affect a later query.
 *
 * A spill has a memory context below its creator's.  However that goes away,
 * its streams are first taken out of the process's budget and cache, so that
 * errors need no other cleanup.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/spill.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/tempcompress_internal.h"
#include "utils/memutils.h"

static void
spill_cleanup(void *arg)
{
	TempCompressSpill *spill = arg;

	while (!dlist_is_empty(&spill->streams))
		tempcompress_stream_forget(dlist_head_element(TempCompressStream, node,
													  &spill->streams));
	tempcompress_spill_allow_memory(spill, 0);
	if (!dlist_node_is_detached(&spill->node))
		dlist_delete(&spill->node);
}

/*
 * Create a spill.  It lasts until the caller has unpinned it and its streams
 * are closed, or until "parent" is reset.  The structs of the streams must be
 * in "parent" or in the spill's own context.
 */
TempCompressSpill *
tempcompress_spill_create(MemoryContext parent)
{
	MemoryContext context;
	TempCompressSpill *spill;

	/* With small blocks, every buffer goes back to malloc() when freed. */
	context = AllocSetContextCreate(parent, "compressed spill",
									ALLOCSET_SMALL_SIZES);
	spill = MemoryContextAllocZero(context, sizeof(TempCompressSpill));
	spill->context = context;
	spill->pins = 1;
	spill->callback.func = spill_cleanup;
	spill->callback.arg = spill;
	MemoryContextRegisterResetCallback(context, &spill->callback);

	return spill;
}

/*
 * Return the spill that is shared within a context, or NULL.  It isn't pinned.
 */
TempCompressSpill *
tempcompress_spill_find(MemoryContext parent)
{
	dlist_iter	iter;

	dlist_foreach(iter, &tempcompress_process.shared_spills)
	{
		TempCompressSpill *spill = dlist_container(TempCompressSpill, node, iter.cur);

		if (MemoryContextGetParent(spill->context) == parent)
			return spill;
	}

	return NULL;
}

/*
 * Like tempcompress_spill_create(), but all who pass the same context get the
 * same spill.  This suits an operation that has a context for its files.
 */
TempCompressSpill *
tempcompress_spill_share(MemoryContext parent)
{
	TempCompressSpill *spill = tempcompress_spill_find(parent);

	if (spill != NULL)
		spill->pins++;
	else
	{
		spill = tempcompress_spill_create(parent);
		dlist_push_head(&tempcompress_process.shared_spills, &spill->node);
	}

	return spill;
}

/*
 * Give up the pin that came with a spill.
 */
void
tempcompress_spill_unpin(TempCompressSpill *spill)
{
	if (--spill->pins == 0)
		MemoryContextDelete(spill->context);
}

/*
 * Announce that the streams written so far will now be idle for a while.  If
 * their buffers are worth having for others, they are flushed.
 */
void
tempcompress_spill_pause(TempCompressSpill *spill)
{
	if (!tempcompress_buffers_scarce(spill))
		return;

	while (!dlist_is_empty(&spill->writers))
		tempcompress_stream_flush(dlist_head_element(TempCompressStream, writer_node,
													 &spill->writers));
}

/*
 * Announce that the rows to come are unlike those so far.
 */
void
tempcompress_spill_relearn(TempCompressSpill *spill)
{
	memset(&spill->encoder, 0, sizeof(spill->encoder));
	memset(spill->yields, 0, sizeof(spill->yields));
}
