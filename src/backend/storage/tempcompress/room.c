/*-------------------------------------------------------------------------
 *
 * room.c
 *	  Deciding when temp_file_compression = auto must save space.
 *
 * We cannot know how much a query will spill, so we store what is quickest, and
 * call those bytes "loose".  If the room does run out, the owners of the
 * process's files are asked to shrink them, one after the other, until there is
 * enough; and the frames that follow get the best codec at once.
 *
 * A process can shrink only its own files, and only while it is at work.  Loose
 * bytes that are out of its reach are "pinned", and of those the whole server may
 * have only so many.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/room.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#ifndef WIN32
#include <sys/statvfs.h>
#endif

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/tempcompress_auto.h"
#include "storage/tempcompress_internal.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

/*
 * The share of a disk's room that may be pinned.  What the best codec fits into
 * 1 / 1.2 of the room leaves a sixth over, and we keep a margin.
 */
#define PINNED_SHARE	(1.0 / 8)

/* We ask for the free space again once either of these may have gone. */
#define LOOK_SHARE		(1.0 / 16)
#define LOOK_BYTES		(256 * 1024 * 1024)

/* The blocks that a tape set allocates ahead can add this much to one write. */
#define MAX_LEAP		(128 * BLCKSZ)

/* On a full disk, a spill waits for others up to this many times, for 10ms. */
#define MAX_WAITS		200

struct TempCompressHolder
{
	dlist_node	node;			/* in the meter's holders, or detached */
	TempCompressMeter *meter;
	File		file;
	uint64		serial;
	TempCompressShrinker shrink;
	void	   *owner;
};

/*
 * Say how one of a spill's files can be made smaller.  Returns NULL if that
 * will never be wanted, which the next two functions accept.
 *
 * "shrink" can be called whenever this process stores or loads a frame, of any
 * spill.  It is not called once "file" has been closed: after an error, that
 * can be long before the owner's memory is freed.
 */
TempCompressHolder *
tempcompress_holder_create(TempCompressSpill *spill, File file,
						   TempCompressShrinker shrink, void *owner)
{
	TempCompressHolder *holder;

	if (spill->meter == NULL)
		return NULL;

	holder = MemoryContextAllocZero(spill->context, sizeof(*holder));
	holder->meter = spill->meter;
	holder->file = file;
	holder->serial = FileGetSerial(file);
	holder->shrink = shrink;
	holder->owner = owner;

	return holder;
}

/*
 * Announce that a file has changed, and so may have space to give.
 */
void
tempcompress_holder_offer(TempCompressHolder *holder)
{
	if (holder != NULL && dlist_node_is_detached(&holder->node))
		dlist_push_head(&holder->meter->holders, &holder->node);
}

void
tempcompress_holder_free(TempCompressHolder *holder)
{
	if (holder == NULL)
		return;
	if (!dlist_node_is_detached(&holder->node))
		dlist_delete(&holder->node);
	pfree(holder);
}

/*
 * Announce that a new spill's files will leave this process's hands.
 */
void
tempcompress_spill_set_shared(TempCompressSpill *spill)
{
	if (spill->meter != NULL)
		spill->meter->shared = true;
}

/*
 * Return the bytes that are free for a directory.  If we cannot tell, assume
 * that there is no end to them.
 */
static int64
get_free_space(const char *directory)
{
#ifndef WIN32
	struct statvfs info;

	/* A file system without a limit has no blocks at all. */
	if (statvfs(directory, &info) == 0 && info.f_blocks > 0)
		return (int64) info.f_bavail * info.f_frsize;
#else
	ULARGE_INTEGER available;

	if (GetDiskFreeSpaceEx(directory, &available, NULL, NULL))
		return available.QuadPart;
#endif

	return PG_INT64_MAX / 2;
}

/*
 * Return the bytes that this process has stored but not yet written.
 */
static int64
room_gathered(void)
{
	int64		gathered = 0;
	dlist_iter	iter;

	dlist_foreach(iter, &tempcompress_meters)
		gathered += dlist_container(TempCompressMeter, node, iter.cur)->spill->gathered;

	return gathered;
}

/*
 * Return the space that is free for a spill.  Asking can take a round trip, so
 * in between we go by what the server's spills have stored since.
 *
 * Temporary tablespaces are used in turn, so the fullest of them counts.
 */
static int64
room_free(TempCompressMeter *meter)
{
	int64		held = tempcompress_device_tally(meter, TEMPCOMPRESS_HELD);
	Oid			tablespaces[64];
	int			count = 0;

	if (i64abs(held - meter->held_then) < meter->look_after)
		return meter->free - Max(held - meter->held_then, 0);

	if (TempTablespacesAreSet())
		count = GetTempTablespaces(tablespaces, lengthof(tablespaces));
	if (meter->unmanaged)
		count = 0;

	meter->free = get_free_space(meter->directory);
	for (int i = 0; i < count; i++)
	{
		char		path[MAXPGPATH];
		int64		space;

		/* Its directory for temporary files need not exist yet. */
		TempTablespacePath(path, OidIsValid(tablespaces[i]) ? tablespaces[i] : MyDatabaseTableSpace);
		get_parent_directory(path);
		space = get_free_space(path);
		meter->free = Min(meter->free, space);
	}
	meter->free -= room_gathered();
	meter->held_then = held;
	meter->look_after = Min(meter->free * LOOK_SHARE, LOOK_BYTES);

	return meter->free;
}

/*
 * Could "len" more stored bytes take the process past temp_file_limit?  With
 * "leap", allow for the blocks that a tape set allocates ahead.
 */
static bool
room_is_at_limit(TempCompressMeter *meter, size_t len, bool leap)
{
	int64		limit = temp_file_limit * (int64) 1024;

	if (meter->unmanaged)
		return false;
	return limit >= 0 &&
		(int64) GetTemporaryFilesSize() + room_gathered() + (int64) len +
		(leap ? Min(limit / 8, MAX_LEAP) : 0) + 2 * BLCKSZ > limit;
}

/*
 * Would loose bytes have more than half of the disk's room?  Others share it,
 * and some file systems report their free space late, so we cannot wait longer.
 */
static bool
room_is_half_gone(TempCompressMeter *meter, size_t len)
{
	return tempcompress_device_tally(meter, TEMPCOMPRESS_LOOSE) + (int64) len > room_free(meter);
}

static bool
room_can_pin(TempCompressMeter *meter, size_t len)
{
	return tempcompress_device_tally(meter, TEMPCOMPRESS_PINNED) + (int64) len <=
		(room_free(meter) + tempcompress_device_tally(meter, TEMPCOMPRESS_LOOSE)) * PINNED_SHARE;
}

static void
room_squeeze(TempCompressMeter *meter, const char *reason)
{
	if (!meter->squeezed)
		elog(DEBUG1, "temporary files are short of room, reason: %s", reason);
	meter->squeezed = true;
}

/*
 * Shrink one of a spill's files, or as much of it as comes before an interrupt.
 * Returns false if there is none left.  "asker" is the spill that wants room.
 */
static bool
room_shrink_file(TempCompressMeter *meter, TempCompressMeter *asker)
{
	uint64		before = GetTemporaryFilesSize();
	TempCompressHolder *holder;

	if (dlist_is_empty(&meter->holders))
		return false;

	/* If this fails, it is not going to make later queries fail too. */
	holder = dlist_head_element(TempCompressHolder, node, &meter->holders);
	dlist_delete_thoroughly(&holder->node);

	if (FileGetSerial(holder->file) == holder->serial && !holder->shrink(holder->owner))
		tempcompress_holder_offer(holder);
	if (GetTemporaryFilesSize() != before)
		asker->look_after = 0;

	return true;
}

/*
 * If the disk is all but full, and other processes have loose bytes that they
 * are about to take back, give them a moment.  Returns whether we did.
 */
static bool
room_wait(TempCompressMeter *meter)
{
	if (meter->nwaits == MAX_WAITS || room_free(meter) > MAX_LEAP ||
		tempcompress_device_tally(meter, TEMPCOMPRESS_LOOSE) <=
		tempcompress_device_tally(meter, TEMPCOMPRESS_PINNED))
		return false;

	pgstat_report_wait_start(WAIT_EVENT_BUFFILE_WRITE);
	pg_usleep(10000);
	pgstat_report_wait_end();
	meter->nwaits++;
	meter->look_after = 0;

	return true;
}

/*
 * Shrink files, of any of our spills, until there is room for "len" bytes.
 */
static void
room_take_back(TempCompressMeter *meter, size_t len)
{
	dlist_node *node = dlist_head_node(&tempcompress_meters);

	for (;;)
	{
		TempCompressMeter *other = dlist_container(TempCompressMeter, node, node);
		bool		at_limit = len > 0 && room_is_at_limit(meter, len, true);
		const char *reason = at_limit ? "limit" : "disk";

		if (!at_limit && !room_is_half_gone(meter, len))
			return;
		room_squeeze(meter, reason);

		/*
		 * Our caller may be in the middle of a record.  So leave a cancel to
		 * it, unless there is no room for it to get that far.
		 */
		if (QueryCancelPending &&
			(len == 0 || (!room_is_at_limit(meter, len, false) && room_free(meter) > MAX_LEAP)))
			return;
		CHECK_FOR_INTERRUPTS();

		if ((at_limit || other->device == meter->device) && room_shrink_file(other, meter))
			room_squeeze(other, reason);
		else if (dlist_has_next(&tempcompress_meters, node))
			node = dlist_next_node(&tempcompress_meters, node);
		else if (at_limit || len == 0 || !room_wait(meter))
			return;
	}
}

/*
 * Get ready to store a frame of "len" bytes of data.  Returns true if it may be
 * loose, and false if it must get the best codec.
 */
bool
tempcompress_make_room(TempCompressMeter *meter, size_t len)
{
	/* A spill that lasts starts afresh whenever it is empty. */
	if (meter->tallies[TEMPCOMPRESS_HELD] == 0)
		meter->squeezed = false;

	meter->look_after -= len;
	room_take_back(meter, len);
	if (meter->shared && !room_can_pin(meter, len))
		room_squeeze(meter, "disk");

	return !meter->squeezed;
}

/*
 * Take back for time rather than for room.  A spill begins raw, in case it stays
 * in the kernel's cache.  When it turns out not to, there is a moment in which
 * those frames can still be kept from going to a slow disk.  That is much work,
 * so a passing stall is no reason for it.
 */
void
tempcompress_catch_up(TempCompressMeter *meter)
{
	double		fill;

	if (meter->caught_up || meter->squeezed || (fill = tempcompress_meter_fill(meter)) < 1)
		return;

	if (fill > 2)
		meter->caught_up = true;
	else if (tempcompress_encoder_wants_rewrite(meter->spill->encoder, meter->disk_price))
	{
		while (!meter->caught_up && !INTERRUPTS_PENDING_CONDITION())
			meter->caught_up = !room_shrink_file(meter, meter);
	}
}

/*
 * Get ready to load a frame.  Others may have come to need our space.
 */
void
tempcompress_watch_room(TempCompressMeter *meter)
{
	if (meter->tallies[TEMPCOMPRESS_LOOSE] > 0)
	{
		meter->look_after -= COMPRESS_BLCKSZ;
		room_take_back(meter, 0);
	}
}

/*
 * Account for a frame that has been added to a stream.  "meter" may be NULL.
 */
void
tempcompress_room_note_frame(TempCompressMeter *meter, TempCompressStream *stream, bool loose)
{
	if (loose)
	{
		int64		added = stream->end.offset - stream->settled.offset - stream->loose;

		tempcompress_meter_count(meter, TEMPCOMPRESS_LOOSE, added);
		stream->loose += added;
	}
	else if (stream->loose == 0 && stream->gap == 0)
		stream->settled = stream->end;
}

/*
 * Call this before the process may go idle with files open, as for a cursor.
 * Their loose bytes are pinned, or taken back if the server has too many.
 */
void
tempcompress_prepare_for_idle(void)
{
	dlist_iter	iter;

	dlist_foreach(iter, &tempcompress_meters)
	{
		TempCompressMeter *meter = dlist_container(TempCompressMeter, node, iter.cur);
		int64		unpinned;

		while ((unpinned = meter->tallies[TEMPCOMPRESS_LOOSE] - meter->tallies[TEMPCOMPRESS_PINNED]) > 0)
		{
			/* Count first, so that two processes cannot both take the rest. */
			tempcompress_meter_count(meter, TEMPCOMPRESS_PINNED, unpinned);
			meter->look_after = 0;
			if (room_can_pin(meter, 0) || dlist_is_empty(&meter->holders))
				break;
			tempcompress_meter_count(meter, TEMPCOMPRESS_PINNED, -unpinned);

			CHECK_FOR_INTERRUPTS();
			room_squeeze(meter, "disk");
			room_shrink_file(meter, meter);
		}
	}
}
