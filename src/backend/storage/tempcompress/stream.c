/*-------------------------------------------------------------------------
 *
 * stream.c
 *	  The writer and reader of frames.
 *
 * A stream is a sequence of bytes that can only be appended to, but can be read
 * anywhere and at any time.  It is stored as frames, one after the other; its
 * owner says where those bytes go.  "Positions" count the bytes of data, and
 * "offsets" the stored bytes.
 *
 * The "tail", the data that does not yet fill a frame, stays in memory and is
 * read from there.  Thus nothing is ever rewritten, however reads and appends
 * alternate.
 *
 * What the kernel charges for a byte depends on how large and how well aligned
 * the write is that brings it into the cache.  So a raw frame, header included,
 * is exactly the size of the tail buffer, and is written straight from there.
 * Other frames are gathered into aligned writes, if there is memory for that.
 *
 * A stream that is to be opened by another process ends with a footer.
 *
 * An error can strike in the middle of what is one record to our caller, who
 * might catch the error and carry on.  Lest that produce garbage, a stream on
 * which a read or write has failed can only be closed.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/stream.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "miscadmin.h"
#include "storage/tempcompress_internal.h"
#include "utils/memdebug.h"

/* The footer is a raw frame, so that its length is known. */
typedef struct TempCompressFooter
{
	int64		size;
	int64		frame_size;
} TempCompressFooter;

#define FOOTER_STORED_LEN	(TEMPCOMPRESS_RAW_HEADER + sizeof(TempCompressFooter))

/* In place of a position, it is identified by where it is stored. */
#define FOOTER_POS(offset)	(-1 - (offset))

static TempCompressState stream_begin(TempCompressStream *stream);
static void stream_set_cursor(TempCompressStream *stream, char *next,
							  size_t readable, size_t writable);
pg_noreturn static void stream_report_damage(TempCompressStream *stream,
											 int64 offset, const char *problem);
static size_t stream_transfer(TempCompressStream *stream, char *ptr, size_t len,
							  int64 offset, bool write);
static void stream_drain(TempCompressStream *stream);
static char *stream_output_space(TempCompressStream *stream, size_t len);
static void stream_output(TempCompressStream *stream, char *frame, size_t len);
static bool stream_store(TempCompressStream *stream, const char *data, size_t len);
static void stream_renew_tail(TempCompressStream *stream, bool align);
static void stream_store_tail(TempCompressStream *stream);
static void stream_input(TempCompressStream *stream, char *dst, size_t len,
						 int64 offset);
static TempCompressHeader stream_peek(TempCompressStream *stream,
									  TempCompressMark mark);
static TempCompressEntry *stream_load(TempCompressStream *stream);


/*
 * Set up an empty stream.  Its ID is unique among running processes.
 */
void
tempcompress_stream_init(TempCompressStream *stream, TempCompressSpill *spill,
						 const TempCompressStorage *storage, TempCompression method)
{
	memset(stream, 0, sizeof(TempCompressStream));
	stream->state = TEMPCOMPRESS_OPEN;
	stream->method = method;
	stream->id = ((uint64) MyProcPid << 32) | tempcompress_process.nstreams++;
	stream->storage = storage;
	stream->write_share = BLCKSZ;
	stream->read_share = BLCKSZ;

	stream->spill = spill;
	dlist_push_tail(&spill->streams, &stream->node);
	spill->pins++;
}

/*
 * Give back all that a stream has from its process and its spill, but its pin.
 */
void
tempcompress_stream_forget(TempCompressStream *stream)
{
	tempcompress_cache_forget(stream);
	tempcompress_buffers_free(stream);
	tempcompress_marks_free(stream);
	dlist_delete(&stream->node);
}

/*
 * Close a stream.  What has not been written yet is discarded.
 */
void
tempcompress_stream_close(TempCompressStream *stream)
{
	tempcompress_stream_forget(stream);
	tempcompress_spill_unpin(stream->spill);
}

static void
stream_set_cursor(TempCompressStream *stream, char *next, size_t readable,
				  size_t writable)
{
	stream->next = stream->settled = next;
	stream->readable = readable;
	stream->writable = writable;
}

/*
 * Account for what was done through the cursor, and disable it.
 */
void
tempcompress_stream_settle(TempCompressStream *stream)
{
	size_t		moved = stream->next - stream->settled;

	/* Inline writes always leave some room. */
	if (stream->writable > 0)
	{
		stream->size += moved;
		stream->tail.used += moved;
	}
	else if (moved > 0)
	{
		tempcompress_process.bytes_read += moved;
		if (stream->current != NULL)
			stream->current->last_used = tempcompress_process.bytes_read;
	}
	stream->pos += moved;

	stream_set_cursor(stream, NULL, 0, 0);
}

/*
 * Begin work that can fail, and return the state to restore if it doesn't.  If
 * it does, the cursor stays disabled, so that any further use comes here.
 */
static TempCompressState
stream_begin(TempCompressStream *stream)
{
	TempCompressState state = stream->state;

	if (state == TEMPCOMPRESS_BUSY)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot use temporary file after an earlier error"));

	tempcompress_stream_settle(stream);
	stream->state = TEMPCOMPRESS_BUSY;

	return state;
}

static void
stream_report_damage(TempCompressStream *stream, int64 offset, const char *problem)
{
	const char *path = stream->storage->locate(stream, &offset);

	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("invalid data in temporary file \"%s\" near offset %" PRId64,
				   path, offset),
			errdetail_internal("%s", problem));
}

/*
 * Have the owner read or write.  Returns the number of bytes moved.
 */
static size_t
stream_transfer(TempCompressStream *stream, char *ptr, size_t len, int64 offset,
				bool write)
{
	instr_time	start;

	INSTR_TIME_SET_ZERO(start);
	if (stream->method == TEMP_COMPRESSION_AUTO)
		start = tempcompress_auto_begin_transfer();

	if (write)
	{
		stream->storage->write(stream, ptr, len, offset);
		stream->unwritten = 0;
	}
	else
		len = stream->storage->read(stream, ptr, len, offset);

	if (stream->method == TEMP_COMPRESSION_AUTO)
		tempcompress_auto_end_transfer(start, len);

	return len;
}

/*
 * Write what has been gathered, aligned or not.
 */
static void
stream_drain(TempCompressStream *stream)
{
	TempCompressBuffer *gather = &stream->gather;

	if (gather->used > 0)
		stream_transfer(stream, gather->data, gather->used,
						stream->stored_size - gather->used, true);
	gather->used = 0;
}

/*
 * Return space in which to make a frame of "len" bytes of data.  Before it
 * there is room for what has been gathered.
 */
static char *
stream_output_space(TempCompressStream *stream, size_t len)
{
	char	   *space = tempcompress_scratch(TEMPCOMPRESS_SCRATCH_FRAME,
											 COMPRESS_BLCKSZ + TEMPCOMPRESS_BOUND(len));

	return space + stream->gather.used;
}

/*
 * Append a frame to the stored bytes.  Unless nothing has been gathered, it
 * must be in stream_output_space().
 */
static void
stream_output(TempCompressStream *stream, char *frame, size_t len)
{
	TempCompressBuffer *gather = &stream->gather;
	int64		end = stream->stored_size + len;
	size_t		keep = end % COMPRESS_BLCKSZ;

	/* Keep back what lies past the best boundary that we have room for. */
	if (keep > 0 && gather->data == NULL && stream->tail_limit > 0)
		tempcompress_gather_alloc(stream);
	if (keep > gather->size)
		keep = gather->size > 0 ? end % gather->size : 0;

	if (keep < len || gather->used + len > gather->size)
	{
		char	   *start = frame - gather->used;

		keep = Min(keep, len);
		if (gather->used > 0)
			memcpy(start, gather->data, gather->used);
		stream_transfer(stream, start, gather->used + len - keep,
						stream->stored_size - gather->used, true);
		gather->used = 0;
		frame += len - keep;
		len = keep;
	}

	if (len > 0)
		memcpy(gather->data + gather->used, frame, len);
	gather->used += len;
	stream->stored_size = end;
}

/*
 * Store the last "len" bytes of the stream as a frame.  Returns whether it is
 * a raw one.
 */
static bool
stream_store(TempCompressStream *stream, const char *data, size_t len)
{
	TempCompressMark mark = {stream->size - len, stream->stored_size};
	TempCompressFrameId id = {stream->id, mark.pos};
	char	   *frame;
	size_t		stored_len;
	bool		raw;
	instr_time	start;

	/* Our callers can write gigabytes without checking. */
	CHECK_FOR_INTERRUPTS();

	/*
	 * Tuples can contain uninitialized padding.  It affects the bytes that we
	 * produce, but not whether they decode correctly.
	 */
	VALGRIND_MAKE_MEM_DEFINED(data, len);

	start = tempcompress_usage_start();
	frame = stream_output_space(stream, len);
	if (stream->method == TEMP_COMPRESSION_AUTO)
		stored_len = tempcompress_auto_encode(stream, data, len, frame);
	else
		stored_len = tempcompress_encode(&stream->spill->encoder, stream->method,
										 data, len, frame);
	raw = stored_len == 0;
	if (raw)
	{
		if (stream->tail.used > 0 && stream->gather.used == 0)
			frame = stream->tail.data;
		stored_len = tempcompress_frame_raw(data, len, frame);
	}
	tempcompress_frame_seal(frame, id);
	tempcompress_usage_count(frame, true, start);

	stream->unwritten += len;
	stream_output(stream, frame, stored_len);
	tempcompress_marks_add(stream, mark);
	stream->tail.used = 0;

	return raw;
}

/*
 * Get ready to fill the next frame.  If it is likely to be raw, "align" makes
 * it as short as it takes to end on a boundary, and those after it too.
 */
static void
stream_renew_tail(TempCompressStream *stream, bool align)
{
	uint32		stored_len;

	tempcompress_tail_alloc(stream);

	stored_len = stream->tail.size;
	if (align && stream->frame_size == 0)
	{
		uint32		to_boundary = stored_len - stream->stored_size % stored_len;

		if (to_boundary > TEMPCOMPRESS_RAW_HEADER)
			stored_len = to_boundary;
	}
	stream->tail_limit = stored_len - TEMPCOMPRESS_RAW_HEADER;
}

/*
 * Store the tail, however short, as the last frame for now.
 */
static void
stream_store_tail(TempCompressStream *stream)
{
	/* With nothing to follow, there is no point in starting to gather. */
	stream->tail_limit = 0;

	if (stream->tail.used > 0)
		stream_store(stream, stream->tail.data + TEMPCOMPRESS_RAW_HEADER,
					 stream->tail.used);
}

/*
 * The part of tempcompress_stream_write() that is not inline.
 */
void
tempcompress_stream_write_slow(TempCompressStream *stream, const char *ptr,
							   size_t size)
{
	TempCompressBuffer *tail = &stream->tail;

	tempcompress_stream_settle(stream);
	if (stream->state == TEMPCOMPRESS_FINISHED ||
		(stream->state == TEMPCOMPRESS_OPEN && stream->pos != stream->size))
		elog(ERROR, "cannot overwrite data in a compressed temporary file");

	stream_begin(stream);

	while (size > 0)
	{
		size_t		n;

		if (stream->frame_size > 0 && size >= stream->frame_size && tail->used == 0)
		{
			/* A whole frame needs no buffer. */
			n = stream->tail_limit = stream->frame_size;
			stream->size += n;
			stream_store(stream, ptr, n);
		}
		else
		{
			char	   *data;

			if (tail->data == NULL)
				stream_renew_tail(stream, false);
			data = tail->data + TEMPCOMPRESS_RAW_HEADER;

			n = Min(stream->tail_limit - tail->used, size);
			memcpy(data + tail->used, ptr, n);
			tail->used += n;
			stream->size += n;

			if (tail->used == stream->tail_limit)
				stream_renew_tail(stream, stream_store(stream, data, tail->used));
		}

		ptr += n;
		size -= n;
	}

	stream->pos = stream->size;
	if (tail->data != NULL)
		stream_set_cursor(stream, tail->data + TEMPCOMPRESS_RAW_HEADER + tail->used,
						  0, stream->tail_limit - tail->used);
	stream->state = TEMPCOMPRESS_OPEN;
}

/*
 * Write all that is still in memory, and free the write buffers.  The stream
 * can be appended to later, but should not be flushed often, since that makes
 * its frames short.
 */
void
tempcompress_stream_flush(TempCompressStream *stream)
{
	TempCompressState state = stream_begin(stream);

	stream_store_tail(stream);
	stream_drain(stream);
	tempcompress_buffers_free(stream);

	stream->state = state;
}

/*
 * Complete a stream for tempcompress_stream_open().  It can still be read.
 */
void
tempcompress_stream_export(TempCompressStream *stream)
{
	TempCompressFooter footer;
	TempCompressFrameId id = {stream->id};
	char	   *frame;

	Assert(stream->state != TEMPCOMPRESS_FINISHED);

	stream_begin(stream);
	stream_store_tail(stream);

	footer.size = stream->size;
	footer.frame_size = stream->frame_size;
	id.pos = FOOTER_POS(stream->stored_size);

	frame = stream_output_space(stream, sizeof(footer));
	tempcompress_frame_raw((char *) &footer, sizeof(footer), frame);
	tempcompress_frame_seal(frame, id);
	stream_output(stream, frame, FOOTER_STORED_LEN);

	stream_drain(stream);
	tempcompress_buffers_free(stream);
	stream->state = TEMPCOMPRESS_FINISHED;
}

/*
 * Read stored bytes that are known to exist.
 */
static void
stream_input(TempCompressStream *stream, char *dst, size_t len, int64 offset)
{
	size_t		nread;

	if (offset + (int64) len > stream->stored_size - stream->gather.used)
		stream_drain(stream);

	nread = stream_transfer(stream, dst, len, offset, false);
	if (nread < len)
		stream_report_damage(stream, offset + nread, "The file ends too early.");
}

/*
 * Make a new stream into a reader of one that was exported.  The caller must
 * have given it the same ID.
 */
void
tempcompress_stream_open(TempCompressStream *stream, int64 stored_size)
{
	/* If the file is too short to have a footer, let the read complain. */
	int64		offset = Max(stored_size - (int64) FOOTER_STORED_LEN, 0);
	TempCompressFrameId id = {stream->id, FOOTER_POS(offset)};
	char		frame[FOOTER_STORED_LEN];
	TempCompressFooter footer;
	const char *problem;

	stream_begin(stream);
	stream->stored_size = stored_size;

	stream_input(stream, frame, sizeof(frame), offset);
	problem = tempcompress_frame_decode(frame, sizeof(frame), id,
										(char *) &footer, sizeof(footer));
	if (problem != NULL)
		stream_report_damage(stream, offset, problem);

	stream->size = footer.size;
	stream->frame_size = footer.frame_size;
	stream->state = TEMPCOMPRESS_FINISHED;
}

/*
 * Return the header of a frame.
 *
 * We cannot verify a header by itself, so only make sure that it is harmless.
 * If it leads us astray, we will arrive at something that fails its check.
 */
static TempCompressHeader
stream_peek(TempCompressStream *stream, TempCompressMark mark)
{
	int64		stored_left = stream->stored_size - mark.offset;
	TempCompressHeader header = {0};

	if (mark.offset == stream->ahead.offset && stream->ahead_header.stored_len > 0)
		header = stream->ahead_header;
	else if (stored_left > 0)
		stream_input(stream, (char *) &header,
					 Min(stored_left, (int64) sizeof(header)), mark.offset);
	header = tempcompress_frame_header((char *) &header);

	if (header.stored_len <= TEMPCOMPRESS_RAW_HEADER ||
		header.stored_len > stored_left ||
		header.data_len > Max(stream->frame_size, COMPRESS_BLCKSZ) ||
		header.data_len > stream->size - stream->tail.used - mark.pos ||
		header.stored_len > TEMPCOMPRESS_RAW_HEADER + header.data_len)
		stream_report_damage(stream, mark.offset, "The frame's length is invalid.");

	return header;
}

/*
 * Read the frame that holds the current position, into the cache.
 */
static TempCompressEntry *
stream_load(TempCompressStream *stream)
{
	TempCompressMark mark = tempcompress_marks_search(stream);
	TempCompressMark next;
	TempCompressFrameId id = {stream->id};
	TempCompressHeader header;
	TempCompressEntry *entry;
	size_t		lookahead = sizeof(header);
	char	   *frame;
	const char *problem;
	instr_time	start;

	for (;; mark = next)
	{
		header = stream_peek(stream, mark);
		next.pos = mark.pos + header.data_len;
		next.offset = mark.offset + header.stored_len;
		if (stream->pos < next.pos)
			break;
		tempcompress_marks_add(stream, next);
	}

	/* Take the next header along, to save a sequential reader a system call. */
	if (next.offset + (int64) lookahead > stream->stored_size - stream->gather.used)
		lookahead = 0;

	entry = tempcompress_cache_alloc(stream, mark.pos, header.data_len);
	if (header.method == TEMP_COMPRESSION_NONE)
		frame = entry->frame;
	else
		frame = tempcompress_scratch(TEMPCOMPRESS_SCRATCH_FRAME,
									 header.stored_len + lookahead);
	stream_input(stream, frame, header.stored_len + lookahead, mark.offset);

	start = tempcompress_usage_start();
	id.pos = mark.pos;
	problem = tempcompress_frame_decode(frame, header.stored_len, id,
										entry->frame + TEMPCOMPRESS_RAW_HEADER,
										entry->len);
	if (problem != NULL)
		stream_report_damage(stream, mark.offset, problem);
	tempcompress_usage_count(frame, false, start);

	stream->ahead = next;
	memset(&stream->ahead_header, 0, sizeof(header));
	memcpy(&stream->ahead_header, frame + header.stored_len, lookahead);
	if (stream->jumped)
		tempcompress_marks_add(stream, next);

	return tempcompress_cache_insert(entry);
}

/*
 * The part of tempcompress_stream_read() that is not inline.
 */
size_t
tempcompress_stream_read_slow(TempCompressStream *stream, char *ptr, size_t size)
{
	TempCompressState state = stream_begin(stream);
	int64		tail_pos = stream->size - stream->tail.used;
	size_t		nread = 0;
	char	   *data = NULL;
	size_t		available = 0;

	while (nread < size && stream->pos < stream->size)
	{
		TempCompressEntry *entry = NULL;
		size_t		n;

		if (stream->pos >= tail_pos)
		{
			data = stream->tail.data + (stream->pos - tail_pos);
			available = stream->size - stream->pos;
		}
		else
		{
			entry = tempcompress_cache_lookup(stream);
			if (entry == NULL)
				entry = stream_load(stream);
			data = entry->frame + (stream->pos - entry->pos);
			available = entry->pos + entry->len - stream->pos;
		}
		data += TEMPCOMPRESS_RAW_HEADER;

		n = Min(available, size - nread);
		memcpy(ptr + nread, data, n);
		data += n;
		available -= n;
		nread += n;
		stream->pos += n;
		tempcompress_process.bytes_read += n;

		if (entry != NULL)
		{
			entry->last_used = tempcompress_process.bytes_read;
			entry->exhausted = available == 0;
		}
	}

	if (available > 0)
		stream_set_cursor(stream, data, available, 0);
	stream->state = state;

	return nread;
}

/*
 * Set the current position.  This reads nothing.
 *
 * Returns false, without moving, if "pos" lies outside the stream.
 */
bool
tempcompress_stream_seek(TempCompressStream *stream, int64 pos)
{
	tempcompress_stream_settle(stream);

	if (pos < 0 || pos > stream->size)
		return false;

	if (pos != 0 && pos != stream->pos)
		stream->jumped = true;
	stream->pos = pos;

	return true;
}

/*
 * Make a new stream carry on from one that was flushed and closed, given what
 * that one had in these fields.  The current position is the end.
 */
void
tempcompress_stream_resume(TempCompressStream *stream, uint64 id, int64 size,
						   int64 stored_size)
{
	Assert(stream->size == 0);

	stream->id = id;
	stream->pos = stream->size = size;
	stream->stored_size = stored_size;
}

/*
 * Discard all but the first "size" bytes, and move to the new end.  Returns the
 * offset from which the owner must discard what it has stored.
 *
 * If the cut is in a frame that has been stored, what remains of that becomes
 * the tail again.
 */
int64
tempcompress_stream_truncate(TempCompressStream *stream, int64 size)
{
	TempCompressState state = stream_begin(stream);
	TempCompressMark mark;
	size_t		len;
	char	   *remains;

	if (state != TEMPCOMPRESS_OPEN || size < 0 || size > stream->size)
		elog(ERROR, "cannot truncate compressed temporary file to %" PRId64 " bytes", size);

	stream->pos = size;
	if (stream->size - size <= stream->tail.used)
	{
		stream->tail.used -= stream->size - size;
		stream->size = size;
		stream->state = state;
		return stream->stored_size - stream->gather.used;
	}

	stream_drain(stream);
	for (mark = tempcompress_marks_search(stream);;)
	{
		TempCompressHeader header = stream_peek(stream, mark);

		if (size < mark.pos + header.data_len)
			break;
		mark.pos += header.data_len;
		mark.offset += header.stored_len;
	}

	len = size - mark.pos;
	remains = palloc(len);
	stream->pos = mark.pos;
	stream->state = state;
	tempcompress_stream_read_slow(stream, remains, len);

	tempcompress_stream_settle(stream);
	tempcompress_cache_forget(stream);
	stream->tail.used = 0;
	stream->pos = stream->size = mark.pos;
	stream->stored_size = mark.offset;
	tempcompress_marks_truncate(stream);

	tempcompress_stream_write_slow(stream, remains, len);
	pfree(remains);

	return stream->stored_size - stream->gather.used;
}
