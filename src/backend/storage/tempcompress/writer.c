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
 * For the exception, see room_take_back().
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
	size_t		tail_size;
	char	   *gather;			/* the last stored bytes, not yet written */
	size_t		gather_size;
	size_t		gathered;
	TempCompressUsage unwritten;	/* the counts for those */

	TempCompressSpill *spill;
	dlist_node	node;			/* in its writers, if we have a buffer */
	int64		share;
	TempCompressStream *stream;
	const TempCompressStorage *storage;
	void	   *owner;
	bool		failed;			/* has a record been left incomplete? */
};

/*
 * Create a writer, which keeps *stream and *cursor up to date.  "share" is the
 * memory that the owner would have needed without compression.
 */
TempCompressWriter *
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

	return writer;
}

/*
 * Replace a buffer by the largest that we can afford without touching "reserve"
 * bytes of the budget, or else by one of "least" bytes, if that is larger.
 */
static void
writer_grow(TempCompressWriter *writer, char **buffer, size_t *size, size_t least,
			int64 reserve)
{
	bool		first = dlist_node_is_detached(&writer->node);
	int64		share = first ? writer->share : 0;
	int64		unused = Max(writer->share - (int64) (writer->tail_size + writer->gather_size), 0);
	int64		most = *size + unused + Max(tempcompress_memory_room() - reserve, 0);
	size_t		larger = COMPRESS_BLCKSZ;
	char	   *old = *buffer;

	while (larger >= BLCKSZ && (int64) larger > most)
		larger /= 2;
	if (larger < BLCKSZ)
		larger = least;
	if (larger <= *size)
		return;

	*buffer = MemoryContextAlloc(writer->spill->context, larger);
	if (old != NULL)
		pfree(old);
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
	writer->cursor->next = writer->tail = writer->gather = NULL;
	writer->cursor->room = writer->tail_size = writer->gather_size = 0;
}

static size_t
writer_tail_len(TempCompressWriter *writer)
{
	return writer->tail ? writer->cursor->next - writer->tail - TEMPCOMPRESS_RAW_HEADER : 0;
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
	TempCompressMeter *meter = writer->spill->meter;
	instr_time	start = tempcompress_meter_begin_write(meter);

	offset += writer->stream->gap;
	writer->storage->write(writer->owner, src, len, offset);
	tempcompress_meter_end_write(meter, start, len);
	writer->spill->gathered -= writer->gathered;
	writer->gathered = 0;
}

/*
 * Count what has just been written.
 */
static void
writer_report(TempCompressWriter *writer)
{
	for (int i = 0; writer->storage->count && i < NUM_TEMP_METHODS; i++)
		writer->storage->count(writer->owner, writer->unwritten.methods[i].raw_bytes);
	tempcompress_usage_report(&writer->unwritten);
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
	TempCompressMeter *meter = writer->spill->meter;
	bool		loose = false;

	writer_check(writer);
	writer->failed = true;

	if (meter != NULL)
	{
		double		price;

		price = tempcompress_meter_price(meter, writer->storage, writer->owner);
		tempcompress_catch_up(meter);
		loose = tempcompress_make_room(meter, len);
		if (!loose)
			price = TEMPCOMPRESS_NO_ROOM;
		tempcompress_encoder_set_price(writer->spill->encoder, price);
	}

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

	/* Large frames matter more, so half of the budget is left to tails. */
	if (more && writer->gather == NULL &&
		(stream->end.offset + stored_len) % Max(writer->tail_size, BLCKSZ) != 0)
		writer_grow(writer, &writer->gather, &writer->gather_size, 0, TEMPCOMPRESS_BUDGET / 2);

	/* Write up to the last boundary in this frame, and keep what is left. */
	if (writer->gather != NULL)
		keep = Min((stream->end.offset + stored_len) % writer->gather_size, stored_len);
	if (keep < stored_len)
	{
		if (writer->gathered > 0)
			memcpy(frame - writer->gathered, writer->gather, writer->gathered);
		writer_output(writer, frame - writer->gathered, writer->gathered + stored_len - keep);
		tempcompress_usage_note(&writer->unwritten, frame, 0, stored_len - keep);
		writer_report(writer);
	}
	if (keep > 0)
	{
		memcpy(writer->gather + writer->gathered, frame + stored_len - keep, keep);
		writer->gathered += keep;
		writer->spill->gathered += keep;
		tempcompress_usage_note(&writer->unwritten, frame, stored_len - keep, stored_len);
	}

	stream->end.pos += len;
	stream->end.offset += stored_len;
	tempcompress_meter_count(meter, TEMPCOMPRESS_HELD, stored_len);
	tempcompress_room_note_frame(meter, stream, loose);
	writer->failed = false;

	return raw;
}

static pg_noinline void
writer_write_slow(TempCompressCursor *cursor, const char *ptr, size_t size)
{
	TempCompressWriter *writer = cursor->writer;

	while (size >= cursor->room)
	{
		bool		raw = false;

		if (writer->tail != NULL)
		{
			memcpy(cursor->next, ptr, cursor->room);
			ptr += cursor->room;
			size -= cursor->room;
			cursor->next += cursor->room;
			cursor->room = 0;
			if (writer_tail_len(writer) > 0)
				raw = writer_store(writer, writer->tail + TEMPCOMPRESS_RAW_HEADER,
								   writer_tail_len(writer), true);
			cursor->next = writer->tail + TEMPCOMPRESS_RAW_HEADER;
		}

		if (writer->tail_size < COMPRESS_BLCKSZ)
			writer_grow(writer, &writer->tail, &writer->tail_size, BLCKSZ, 0);
		cursor->next = writer->tail + TEMPCOMPRESS_RAW_HEADER;
		cursor->room = writer->tail_size - TEMPCOMPRESS_RAW_HEADER;

		/* If the next frame is raw too, have it end on a boundary. */
		if (raw && writer->stream->end.offset % writer->tail_size < cursor->room)
			cursor->room -= writer->stream->end.offset % writer->tail_size;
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
 * Write all that is in memory, and free the buffers.  This ends a frame early.
 */
void
tempcompress_writer_flush(TempCompressWriter *writer)
{
	writer_check(writer);
	if (writer_tail_len(writer) > 0)
		writer_store(writer, writer->tail + TEMPCOMPRESS_RAW_HEADER, writer_tail_len(writer), false);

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
	writer->spill->gathered -= writer->gathered;
	writer_free_buffers(writer);
	writer->cursor->writer = NULL;
	pfree(writer);
}

/*
 * Like tempcompress_writer_flush(), for a stream that has no frame yet.  But hold
 * on to what an ordinary BufFile would still have in its buffer.  That stays the
 * tail, in a chunk of just its size that is left out of the budget.
 */
static void
writer_park(TempCompressWriter *writer)
{
	size_t		len = writer_tail_len(writer) % BLCKSZ;
	char	   *rest = MemoryContextAlloc(writer->spill->context, TEMPCOMPRESS_RAW_HEADER + len);

	writer->cursor->next -= len;
	memcpy(rest + TEMPCOMPRESS_RAW_HEADER, writer->cursor->next, len);
	tempcompress_writer_flush(writer);

	writer->tail = rest;
	writer->cursor->next = rest + TEMPCOMPRESS_RAW_HEADER + len;
}

/*
 * Announce that the writers that a spill has used so far will now be idle.  If
 * their buffers are worth having for others, they are flushed.
 */
void
tempcompress_writers_pause(TempCompressSpill *spill)
{
	if (spill->borrowed <= IDLE_BUFFERS && !tempcompress_memory_is_scarce())
		return;

	while (!dlist_is_empty(&spill->writers))
	{
		TempCompressWriter *writer = dlist_head_element(TempCompressWriter, node, &spill->writers);

		/*
		 * Many small files must not meet a limit that they otherwise would
		 * not.
		 */
		if (temp_file_limit >= 0 && writer->stream->end.pos == 0 && writer->tail != NULL)
			writer_park(writer);
		else
			tempcompress_writer_flush(writer);
	}
}
