/*-------------------------------------------------------------------------
 *
 * writer.c
 *	  Appending to a stream.
 *
 * Data collects in the "tail" until it fills a frame.  What the kernel charges for
 * a byte depends on how large and how well aligned its write is.  So a raw frame,
 * header included, is exactly the size of the tail's buffer, and is written from
 * there.  Other frames are "gathered" into aligned writes, memory permitting.
 *
 * We take no interrupts, as we may be in the middle of our caller's record.
 * For the exception, see limit_take_from().
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/writer.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "miscadmin.h"
#include "storage/tempcompress_auto.h"
#include "storage/tempcompress_internal.h"
#include "utils/guc.h"
#include "utils/memdebug.h"

/* A spill that has borrowed no more than this can keep its buffers when idle. */
#define IDLE_BUFFERS	(48 * (int64) BLCKSZ)

struct TempCompressWriter
{
	TempCompressCursor *cursor; /* in the tail */
	char	   *tail;			/* laid out as a raw frame; NULL if none */
	size_t		tail_size;		/* what it counts as in the budget */
	size_t		tail_space;		/* can be more; see writer_must_lag() */
	size_t		frame_len;		/* the data that is to go in the next frame */
	char	   *gather;			/* the last stored bytes, not yet written */
	size_t		gather_size;
	size_t		gathered;
	TempCompressUsage *unwritten;	/* the counts for those; NULL if idle */

	TempCompressSpill *spill;
	dlist_node	node;			/* in its writers, if we have a buffer */
	TempCompressStream *stream;
	const TempCompressStorage *storage;
	void	   *owner;
	int			share;
	bool		failed;			/* has a record been left incomplete? */
};

/*
 * Create cursor->writer, which keeps *stream and *cursor up to date.  "share" is
 * the memory that the owner would have needed without compression.
 */
void
tempcompress_writer_create(TempCompressSpill *spill, TempCompressStream *stream,
						   TempCompressCursor *cursor, const TempCompressStorage *storage,
						   void *owner, Size share)
{
	static uint32 nstreams = 0;
	TempCompressWriter *writer = MemoryContextAllocZero(spill->context, sizeof(*writer));

	if (stream->end.pos == 0)
		stream->id = ((uint64) MyProcPid << 32) | nstreams++;

	cursor->next = NULL;
	cursor->room = 0;
	cursor->writer = writer;

	writer->cursor = cursor;
	writer->spill = spill;
	writer->share = share;
	writer->stream = stream;
	writer->storage = storage;
	writer->owner = owner;
}

/*
 * Raise a buffer's size to the largest that we can afford without touching
 * "reserve" bytes of the budget, or else to "least".  The caller allocates it.
 */
static void
writer_grow(TempCompressWriter *writer, size_t *size, size_t least, int64 reserve)
{
	bool		first = dlist_node_is_detached(&writer->node);
	int64		share = first ? writer->share : 0;
	int64		unused = Max(writer->share - (int64) (writer->tail_size + writer->gather_size), 0);
	int64		most = *size + unused + Max(tempcompress_memory_room() - reserve, 0);
	size_t		larger = size == &writer->tail_size ? writer->spill->frame_size : COMPRESS_BLCKSZ;

	while (larger >= BLCKSZ && (int64) larger > most)
		larger /= 2;
	if (larger < BLCKSZ)
		larger = least;
	if (larger <= *size)
		return;

	tempcompress_memory_borrow(writer->spill, (int64) (larger - *size) - share);
	*size = larger;
	if (first)
		dlist_push_tail(&writer->spill->writers, &writer->node);
	tempcompress_cache_shrink();
}

static void
writer_free_buffers(TempCompressWriter *writer)
{
	if (!dlist_node_is_detached(&writer->node))
	{
		dlist_delete_thoroughly(&writer->node);
		tempcompress_memory_borrow(writer->spill,
								   writer->share - (int64) (writer->tail_size + writer->gather_size));
	}
	if (writer->tail != NULL)
		pfree(writer->tail);
	if (writer->gather != NULL)
		pfree(writer->gather);
	if (writer->unwritten != NULL)
		pfree(writer->unwritten);
	writer->unwritten = NULL;
	writer->cursor->next = writer->tail = writer->gather = NULL;
	writer->cursor->room = writer->frame_len = 0;
	writer->tail_size = writer->tail_space = writer->gather_size = 0;
}

static size_t
writer_tail_len(TempCompressWriter *writer)
{
	return writer->tail ? writer->cursor->next - writer->tail - TEMPCOMPRESS_RAW_HEADER : 0;
}

/*
 * What completes under some temp_file_limit without compression is to do so with
 * it.  An ordinary BufFile writes a block only when the next one begins.  So
 * unless we have saved a block by now, we must not write any data sooner.
 *
 * Without a limit, lagging only costs memory.  Tapes, being few, lag anyway: the
 * size of their file depends on the order of writes, which a limit is not to change.
 */
static bool
writer_must_lag(TempCompressWriter *writer)
{
	return (temp_file_limit >= 0 || writer->storage->interleaved) &&
		writer->stream->end.pos - writer->stream->end.offset < BLCKSZ;
}

static void
writer_check(TempCompressWriter *writer)
{
	if (writer->failed)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot use temporary file after an earlier error"));
}

/*
 * Write bytes that begin with all those that have been gathered.
 */
static void
writer_output(TempCompressWriter *writer, const char *src, size_t len)
{
	int64		offset = writer->stream->end.offset - writer->gathered;
	bool		timed = writer->spill->method == TEMP_COMPRESSION_AUTO;
	instr_time	start = {0};

	if (timed)
		start = tempcompress_device_begin_write();
	offset += writer->stream->gap;
	writer->storage->write(writer->owner, src, len, offset);
	if (timed)
		tempcompress_device_end_write(start, len);
	tempcompress_spill_reserve(writer->spill, -(int64) writer->gathered);
	writer->gathered = 0;
}

/*
 * Count what has just been written.
 */
static void
writer_report(TempCompressWriter *writer)
{
	for (int i = 0; writer->storage->count && i < NUM_TEMP_METHODS; i++)
		writer->storage->count(writer->owner, writer->unwritten->methods[i].raw_bytes);
	tempcompress_usage_report(writer->unwritten);
}

/*
 * Tell the encoder of "auto" what to go by, for a frame of "len" bytes.
 */
static TempCompressLevel
writer_advise(TempCompressWriter *writer, size_t len, TempCompressLevel level)
{
	TempCompressSpill *spill = writer->spill;
	double		price = tempcompress_device_price();
	int64		offset = writer->stream->end.offset;
	const char *path;
	TempCompressLevel for_disk;

	path = writer->storage->locate(writer->owner, &offset);
	for_disk = tempcompress_space_require(spill->space, path, len);
	level = Max(level, for_disk);

	/* If room is short, the price is of no interest, and a probe takes room. */
	if (level < TEMPCOMPRESS_BEST)
	{
		int64		size;
		TempCompressDisk *disk = tempcompress_space_disk(spill->space, &size);
		double		expected = tempcompress_device_expect(disk, path, size);

		price = Max(price, expected);
	}
	tempcompress_encoder_set_price(spill->encoder, price, level);

	return level;
}

/*
 * Append a frame to the stream.  "more" says that others are to follow.
 * Returns whether it is a raw one.
 */
static bool
writer_store(TempCompressWriter *writer, const char *data, size_t len, bool more)
{
	/* This has room before the frame for what has been gathered. */
	static char space[COMPRESS_BLCKSZ + TEMPCOMPRESS_BOUND(COMPRESS_BLCKSZ)];
	char	   *frame = space + COMPRESS_BLCKSZ;
	TempCompressStream *stream = writer->stream;
	TempCompressFrameId id = {stream->id, stream->end.pos};
	size_t		stored_len = 0;
	size_t		keep = 0;
	bool		raw;
	instr_time	start;
	TempCompressLevel level = TEMPCOMPRESS_ANY;

	writer_check(writer);
	writer->failed = true;

	/* This would triple the size of a writer, and there can be very many. */
	if (writer->unwritten == NULL)
		writer->unwritten = MemoryContextAllocZero(writer->spill->context, sizeof(TempCompressUsage));

	tempcompress_spill_check_access(writer->spill);
	if (writer->spill->method == TEMP_COMPRESSION_NONE)
		tempcompress_usage_reason(TEMPCOMPRESS_REASON_WITHHELD);

	if (!writer->storage->unlimited)
		level = tempcompress_limit_make_room(writer->spill->limit, len);
	if (writer->spill->method == TEMP_COMPRESSION_AUTO)
		level = writer_advise(writer, len, level);

	/* Uninitialized padding in tuples does not keep them from decoding. */
	VALGRIND_MAKE_MEM_DEFINED(data, len);

	start = tempcompress_usage_start();
	if (writer->spill->method != TEMP_COMPRESSION_NONE)
		stored_len = tempcompress_encode(writer->spill->encoder, data, len, frame);
	raw = stored_len == 0;
	if (raw)
	{
		if (writer->tail != NULL && writer->gathered == 0)
			frame = writer->tail;
		stored_len = tempcompress_frame_raw(data, len, frame);
	}
	tempcompress_frame_seal(frame, id);
	tempcompress_usage_coded(frame, true, start);
	if (writer->spill->method == TEMP_COMPRESSION_AUTO)
		tempcompress_space_note_frame(writer->spill->space, level, len, stored_len);

	/* Large frames matter more, so half of the budget is left to tails. */
	if (more && writer->gather == NULL &&
		(stream->end.offset + stored_len) % Max(writer->tail_size, BLCKSZ) != 0)
		writer_grow(writer, &writer->gather_size, 0, TEMPCOMPRESS_BUDGET / 2);
	if (writer->gather == NULL && writer->gather_size > 0)
		writer->gather = MemoryContextAlloc(writer->spill->context, writer->gather_size);

	/* Write up to the last boundary in this frame, and keep what is left. */
	if (writer->gather != NULL)
		keep = Min((stream->end.offset + stored_len) % writer->gather_size, stored_len);

	/* Without a tail, it is here that we lag. */
	if (writer->tail == NULL && keep < BLCKSZ && keep + BLCKSZ < Min(stored_len, writer->gather_size) &&
		writer_must_lag(writer))
		keep += BLCKSZ;
	else if (keep == stored_len && writer->gathered + keep > writer->gather_size)
		keep = 0;
	if (keep < stored_len)
	{
		if (writer->gathered > 0)
			memcpy(frame - writer->gathered, writer->gather, writer->gathered);
		writer_output(writer, frame - writer->gathered, writer->gathered + stored_len - keep);
		tempcompress_usage_note(writer->unwritten, frame, 0, stored_len - keep);
		writer_report(writer);
	}
	if (keep > 0)
	{
		memcpy(writer->gather + writer->gathered, frame + stored_len - keep, keep);
		writer->gathered += keep;
		tempcompress_spill_reserve(writer->spill, keep);
		tempcompress_usage_note(writer->unwritten, frame, stored_len - keep, stored_len);
	}

	stream->end.pos += len;
	stream->end.offset += stored_len;
	writer->failed = false;

	return raw;
}

/*
 * Make the first "len" bytes of the tail a frame.
 */
static bool
writer_store_tail(TempCompressWriter *writer, size_t len, bool more)
{
	char	   *data = writer->tail + TEMPCOMPRESS_RAW_HEADER;
	bool		raw = writer_store(writer, data, len, more);

	writer->cursor->next -= len;
	memmove(data, data + len, writer_tail_len(writer));

	return raw;
}

/*
 * Get the tail ready for the next frame.
 */
static void
writer_begin_frame(TempCompressWriter *writer, bool after_raw)
{
	TempCompressMark end = writer->stream->end;
	size_t		len = writer_tail_len(writer);
	size_t		needed;
	size_t		space;

	if (writer->tail_size < COMPRESS_BLCKSZ)
		writer_grow(writer, &writer->tail_size, BLCKSZ, 0);
	writer->frame_len = writer->tail_size - TEMPCOMPRESS_RAW_HEADER;

	/* If this frame is raw too, have it end on a boundary. */
	if (after_raw && end.offset % writer->tail_size < writer->frame_len)
		writer->frame_len -= end.offset % writer->tail_size;

	needed = Max(writer->frame_len, len);
	if (writer_must_lag(writer))
		needed += BLCKSZ - (end.pos + needed - 1) % BLCKSZ;

	/* The lag grows by a header for each frame, so allocate a little ahead. */
	space = Max(TYPEALIGN(256, TEMPCOMPRESS_RAW_HEADER + needed), writer->tail_size);
	if (writer->tail == NULL)
		writer->tail = MemoryContextAlloc(writer->spill->context, space);
	else if (space > writer->tail_space)
		writer->tail = repalloc(writer->tail, space);
	writer->tail_space = Max(writer->tail_space, space);
	writer->cursor->next = writer->tail + TEMPCOMPRESS_RAW_HEADER + len;
	writer->cursor->room = needed - len;
}

static pg_noinline void
writer_write_slow(TempCompressCursor *cursor, const char *ptr, size_t size)
{
	TempCompressWriter *writer = cursor->writer;

	while (size >= cursor->room)
	{
		bool		raw = false;

		if (writer->frame_len > 0)
		{
			memcpy(cursor->next, ptr, cursor->room);
			ptr += cursor->room;
			size -= cursor->room;
			cursor->next += cursor->room;
			cursor->room = 0;
			raw = writer_store_tail(writer, writer->frame_len, true);
		}
		writer_begin_frame(writer, raw);
	}

	tempcompress_write(cursor, ptr, size);
}

/*
 * Append data.  After an error, the writer is good only for being freed.
 */
void
tempcompress_write(TempCompressCursor *cursor, const void *ptr, size_t size)
{
	char	   *dst = cursor->next;

	if (unlikely(size >= cursor->room))
	{
		writer_write_slow(cursor, ptr, size);
		return;
	}

	cursor->next += size;
	cursor->room -= size;
	memcpy(dst, ptr, size);
}

/*
 * Append data as a frame of its own, or several if need be.  This needs no
 * tail, and cannot be mixed with tempcompress_write().
 */
void
tempcompress_write_frame(TempCompressWriter *writer, const void *ptr, size_t size)
{
	Assert(writer->tail == NULL);

	for (size_t done = 0; done < size; done += COMPRESS_BLCKSZ)
		writer_store(writer, (const char *) ptr + done, Min(size - done, COMPRESS_BLCKSZ), true);
}

/*
 * Like tempcompress_read(), for the data that is not in a frame yet.
 */
size_t
tempcompress_writer_peek(TempCompressWriter *writer, int64 pos, void *ptr, size_t size)
{
	size_t		skip = pos - writer->stream->end.pos;

	writer_check(writer);
	Assert(skip <= writer_tail_len(writer));

	size = Min(size, writer_tail_len(writer) - skip);
	if (size > 0)
		memcpy(ptr, writer->tail + TEMPCOMPRESS_RAW_HEADER + skip, size);

	return size;
}

/*
 * Make sure that the storage has the stream's frames, as far as "offset".
 */
void
tempcompress_writer_drain(TempCompressWriter *writer, int64 offset)
{
	if (writer->gathered > 0 && offset > writer->stream->end.offset - (int64) writer->gathered)
	{
		writer_output(writer, writer->gather, writer->gathered);
		writer_report(writer);
	}
}

/*
 * Undo that, as far as it was too soon; see writer_must_lag().  Returns the size
 * at which the owner is to cut its storage.
 */
int64
tempcompress_writer_recall(TempCompressWriter *writer)
{
	int64		end = writer->stream->end.offset;

	if (writer->tail == NULL && writer->gather != NULL && end >= BLCKSZ && writer_must_lag(writer) &&
		writer->storage->read(writer->owner, writer->gather, BLCKSZ, end - BLCKSZ) == BLCKSZ)
	{
		writer->gathered = BLCKSZ;
		tempcompress_spill_reserve(writer->spill, BLCKSZ);
	}

	return end - writer->gathered;
}

/*
 * Write all that is in memory, and free the buffers.  This ends a frame early.
 */
void
tempcompress_writer_flush(TempCompressWriter *writer)
{
	writer_check(writer);
	while (writer_tail_len(writer) > 0)
		writer_store_tail(writer, Min(writer_tail_len(writer), COMPRESS_BLCKSZ), false);

	writer->failed = true;
	tempcompress_writer_drain(writer, PG_INT64_MAX);
	writer_free_buffers(writer);
	writer->failed = false;
}

/*
 * Free a writer.  What it has not written is lost.
 */
void
tempcompress_writer_free(TempCompressWriter *writer)
{
	tempcompress_spill_reserve(writer->spill, -(int64) writer->gathered);
	writer_free_buffers(writer);
	writer->cursor->writer = NULL;
	pfree(writer);
}

/*
 * Like tempcompress_writer_flush(), but hold on to what it is too soon to write.
 * That stays the tail, in a chunk of just its size that is left out of the budget.
 */
static void
writer_pause(TempCompressWriter *writer)
{
	size_t		len = writer_tail_len(writer);
	size_t		keep = 0;
	char	   *rest = NULL;

	if (len > 0 && writer_must_lag(writer))
	{
		/* Nor can we afford the header of a frame that is much below a block. */
		keep = (writer->stream->end.pos + len - 1) % BLCKSZ + 1;
		if (keep + BLCKSZ > len + TEMPCOMPRESS_RAW_HEADER)
			keep = len;

		rest = MemoryContextAlloc(writer->spill->context, TEMPCOMPRESS_RAW_HEADER + keep);
		writer->cursor->next -= keep;
		memcpy(rest + TEMPCOMPRESS_RAW_HEADER, writer->cursor->next, keep);
	}
	tempcompress_writer_flush(writer);

	if (rest != NULL)
	{
		writer->tail = rest;
		writer->cursor->next = rest + TEMPCOMPRESS_RAW_HEADER + keep;
	}
}

/*
 * Announce that the writers that a spill has used so far will now be idle.  If
 * their buffers are worth having for others, they give them up.
 * They also do so if the pause is "for_long".
 */
void
tempcompress_writers_pause(TempCompressSpill *spill, bool for_long)
{
	if (!for_long && spill->borrowed <= IDLE_BUFFERS && !tempcompress_memory_is_scarce())
		return;

	while (!dlist_is_empty(&spill->writers))
		writer_pause(dlist_head_element(TempCompressWriter, node, &spill->writers));
}
