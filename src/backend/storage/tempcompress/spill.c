/*-------------------------------------------------------------------------
 *
 * spill.c
 *	  The streams of one operation, and the memory that they may take.
 *
 * The executor plans for about BLCKSZ bytes of buffer for each file, and its plans
 * must not depend on compression.  So each stream has a "share", the memory that
 * its owner would have used without us, and borrows the rest from a small budget.
 * That is the process's, since nothing limits the number of nodes in a plan.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/spill.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/tempcompress_access.h"
#include "storage/tempcompress_auto.h"
#include "storage/tempcompress_internal.h"
#include "utils/memutils.h"

int			tempcompress_open_spills = 0;

static int64 memory_room = TEMPCOMPRESS_BUDGET;
static int64 reserved_space = 0;

static void
spill_cleanup(void *arg)
{
	TempCompressSpill *spill = arg;

	memory_room += spill->borrowed - spill->allowance;
	reserved_space -= spill->reserved;
	tempcompress_open_spills--;
}

/*
 * Create a spill.  It goes away with "parent", so errors need no other cleanup.
 */
TempCompressSpill *
tempcompress_spill_create(MemoryContext parent, TempCompression method)
{
	/* With small blocks, every buffer goes back to malloc() when freed. */
	MemoryContext context = AllocSetContextCreate(parent, "compressed spill",
												  ALLOCSET_SMALL_SIZES);
	TempCompressSpill *spill = MemoryContextAllocZero(context, sizeof(*spill));

	spill->context = context;
	spill->method = method;
	spill->frame_size = COMPRESS_BLCKSZ;
	spill->encoder = tempcompress_encoder_create(context, method);
	spill->callback.func = spill_cleanup;
	spill->callback.arg = spill;
	MemoryContextRegisterResetCallback(context, &spill->callback);
	tempcompress_open_spills++;
	if (method == TEMP_COMPRESSION_AUTO)
	{
		spill->space = tempcompress_space_create(context);
		spill->limit = tempcompress_limit_create(context);
	}

	return spill;
}

/*
 * Free a spill sooner than that, along with its writers.
 */
void
tempcompress_spill_free(TempCompressSpill *spill)
{
	MemoryContextDelete(spill->context);
}

/*
 * Enlarge the budget for as long as a spill lasts.
 */
void
tempcompress_spill_allow_memory(TempCompressSpill *spill, Size size)
{
	memory_room += (int64) size - spill->allowance;
	spill->allowance = size;
}

/*
 * Announce that a spill's streams will be written one at a time, and then be read
 * up to "nreaders" at a time, in so much memory.  Each reader needs a frame.
 */
void
tempcompress_spill_plan_merge(TempCompressSpill *spill, int nreaders, int64 memory)
{
	int64		lacking = nreaders * (int64) COMPRESS_BLCKSZ - memory;

	tempcompress_spill_allow_memory(spill, Min(memory / 8, COMPRESS_BLCKSZ));
	if (lacking > 0 && !tempcompress_memory_is_scarce())
		tempcompress_memory_borrow(spill, lacking);
	else
	{
		/* Frames of one block are too slow, and few merges have all readers. */
		while (spill->frame_size > BLCKSZ && nreaders * (int64) spill->frame_size > memory * 3 / 2)
			spill->frame_size /= 2;
	}
}

/*
 * Return the most memory that a spill's writers have had beyond their shares.
 */
Size
tempcompress_spill_peak_memory(TempCompressSpill *spill)
{
	return spill->peak_borrowed;
}

/*
 * Announce that a spill is for replication, whose user gets all the rows anyway.
 */
void
tempcompress_spill_set_exempt(TempCompressSpill *spill)
{
	spill->exempt = true;
}

/*
 * Call this before making a frame.  If its rows may not be compressed, no codec
 * touches the spill again, not even to take space back.
 */
void
tempcompress_spill_check_access(TempCompressSpill *spill)
{
	if (spill->method != TEMP_COMPRESSION_NONE && !spill->exempt && !tempcompress_access_allowed())
		spill->method = TEMP_COMPRESSION_NONE;
}

/*
 * Announce that the rows to come are unlike those so far.
 */
void
tempcompress_spill_relearn(TempCompressSpill *spill)
{
	tempcompress_encoder_reset(spill->encoder);
}

/*
 * Return what is left of the budget, which can be less than nothing.
 */
int64
tempcompress_memory_room(void)
{
	return memory_room;
}

bool
tempcompress_memory_is_scarce(void)
{
	return memory_room < TEMPCOMPRESS_BUDGET / 2;
}

/*
 * Take from the budget or, if "size" is negative, give to it.
 */
void
tempcompress_memory_borrow(TempCompressSpill *spill, int64 size)
{
	memory_room -= size;
	spill->borrowed += size;
	spill->peak_borrowed = Max(spill->peak_borrowed, spill->borrowed);
}

/*
 * Return the bytes by which the process's files are bound to grow.
 */
int64
tempcompress_reserved_space(void)
{
	return reserved_space;
}

/*
 * Add to that, as for bytes that have been stored but not yet written.
 */
void
tempcompress_spill_reserve(TempCompressSpill *spill, int64 size)
{
	reserved_space += size;
	spill->reserved += size;
}
