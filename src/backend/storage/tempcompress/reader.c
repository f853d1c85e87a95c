/*-------------------------------------------------------------------------
 *
 * reader.c
 *	  Finding, checking and decoding the frames of a stream.
 *
 * Frames vary in length, so the way to one is to start at an earlier one and
 * follow the headers.  Reading a frame brings the header of the next with it.
 *
 * A reader that seeks keeps "marks" to start from.  Every frame of a small stream
 * gets one; in a large one they are thinned out, to bound their memory.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/reader.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/tempcompress_auto.h"
#include "storage/tempcompress_internal.h"
#include "utils/memutils.h"

StaticAssertDecl(TEMPCOMPRESS_LOOKAHEAD == sizeof(TempCompressHeader), "wrong lookahead");

/* Space for a raw frame, and the header of the next */
#define READ_SPACE	(TEMPCOMPRESS_RAW_HEADER + COMPRESS_BLCKSZ + sizeof(TempCompressHeader))

/* These take 256kB, and by default cover every frame of 512MB. */
#define MAX_MARKS	16384

/* How far to read ahead, unless told.  Asking can itself wait for the disk. */
#define USUAL_DISTANCE	(2 * 1024 * 1024)
#define MAX_DISTANCE	(16 * 1024 * 1024)

struct TempCompressReader
{
	TempCompressWindow window;
	char	   *buffer;			/* for the largest frame so far, or NULL */
	size_t		buffer_size;
	TempCompressMark ahead;		/* the frame after the one last read */
	TempCompressHeader ahead_header;	/* its header, or zeroes */

	TempCompressCache *cache;	/* if not NULL, takes the place of the buffer */
	TempCompressMark last;		/* the frame last read, in case it is evicted */
	TempCompressIndex *index;	/* has no marks if none are kept */
	TempCompressIndex own_index;	/* what that is, unless we are given one */

	int64		distance;		/* to read ahead; 0 if we have not been told */
	int64		prefetched;		/* the offset up to which we have */

	const TempCompressStream *stream;
	const TempCompressStorage *storage;
	void	   *owner;
};

/*
 * Create a reader.  The stream can go on growing while it is read.
 */
TempCompressReader *
tempcompress_reader_create(MemoryContext context, const TempCompressStream *stream,
						   const TempCompressStorage *storage, void *owner)
{
	TempCompressReader *reader = MemoryContextAllocZero(context, sizeof(*reader));

	reader->index = &reader->own_index;
	reader->stream = stream;
	reader->storage = storage;
	reader->owner = owner;

	return reader;
}

/*
 * Have a reader keep marks in an index.  That can be passed on to the stream's
 * next reader, and goes away with the spill.
 */
void
tempcompress_reader_use_index(TempCompressReader *reader, TempCompressSpill *spill,
							  TempCompressIndex *index)
{
	reader->index = index;
	if (index->marks == NULL)
	{
		index->marks = MemoryContextAllocZero(spill->context, sizeof(TempCompressMark));
		index->nmarks = 1;
	}
}

/*
 * Announce that a new reader seeks.  It then keeps marks, and has its frames in
 * the process's cache, where it can have many, or lose them to others.  "share"
 * is as for a writer.
 */
void
tempcompress_reader_use_cache(TempCompressReader *reader, TempCompressSpill *spill, Size share)
{
	reader->cache = tempcompress_cache_create(spill, &reader->window, share);
	tempcompress_reader_use_index(reader, spill, &reader->own_index);
}

/*
 * Let the owner try tempcompress_window_read() by itself, to save a call.
 */
TempCompressWindow *
tempcompress_reader_window(TempCompressReader *reader)
{
	return &reader->window;
}

/*
 * Note the place of a frame, if it is far enough past the last mark.
 */
void
tempcompress_reader_mark(TempCompressReader *reader, TempCompressMark mark)
{
	TempCompressIndex *index = reader->index;

	if (index->marks == NULL || mark.pos <= index->marks[index->nmarks - 1].pos + index->spacing)
		return;

	if (index->nmarks == MAX_MARKS)
	{
		index->nmarks /= 2;
		for (int i = 1; i < index->nmarks; i++)
			index->marks[i] = index->marks[2 * i];
		index->spacing = Max(2 * index->spacing, COMPRESS_BLCKSZ + 1);
	}
	else if (pg_nextpower2_32(index->nmarks) == (uint32) index->nmarks)
		index->marks = repalloc_array(index->marks, TempCompressMark, 2 * index->nmarks);

	index->marks[index->nmarks++] = mark;
}

/*
 * Return the number of marks that are at or before "pos".
 */
static int
reader_count_marks(TempCompressReader *reader, int64 pos)
{
	int			low = 0;
	int			high = reader->index->nmarks;

	while (low < high)
	{
		int			middle = low + (high - low) / 2;

		if (reader->index->marks[middle].pos <= pos)
			low = middle + 1;
		else
			high = middle;
	}

	return low;
}

void
tempcompress_report_damage(const char *path, int64 offset, const char *problem)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("invalid data in temporary file \"%s\" near offset %" PRId64, path, offset),
			errdetail_internal("%s", problem));
}

pg_noreturn static void
reader_report_damage(TempCompressReader *reader, int64 offset, const char *problem)
{
	const char *path;

	offset = tempcompress_stream_map(reader->stream, offset);
	path = reader->storage->locate(reader->owner, &offset);
	tempcompress_report_damage(path, offset, problem);
}

static void
reader_input(TempCompressReader *reader, char *dst, size_t len, int64 offset)
{
	size_t		nread = reader->storage->read(reader->owner, dst, len, tempcompress_stream_map(reader->stream, offset));

	if (nread < len)
		reader_report_damage(reader, offset + nread, "The file ends too early.");
}

/*
 * Find the frame that holds "pos", and return its header.  If a damaged one on
 * the way leads us astray, we will arrive at something that fails its check.
 */
static TempCompressHeader
reader_find(TempCompressReader *reader, int64 pos, TempCompressMark *mark)
{
	TempCompressMark end = reader->stream->end;
	int			nmarks = reader_count_marks(reader, pos);

	mark->pos = mark->offset = 0;
	if (reader->ahead.pos <= pos)
		*mark = reader->ahead;
	if (reader->last.pos <= pos && reader->last.pos > mark->pos)
		*mark = reader->last;
	if (nmarks > 0 && reader->index->marks[nmarks - 1].pos > mark->pos)
		*mark = reader->index->marks[nmarks - 1];

	for (;;)
	{
		TempCompressHeader header = {0};

		if (mark->offset == reader->ahead.offset && reader->ahead_header.stored_len > 0)
			header = reader->ahead_header;
		else if (mark->offset < end.offset)
			reader_input(reader, (char *) &header,
						 Min(end.offset - mark->offset, (int64) sizeof(header)), mark->offset);
		header = tempcompress_frame_header((char *) &header);

		if (!tempcompress_frame_fits(header, *mark, end))
			reader_report_damage(reader, mark->offset, "The frame's length is invalid.");

		tempcompress_reader_mark(reader, *mark);
		if (pos < mark->pos + header.data_len)
			return header;
		mark->pos += header.data_len;
		mark->offset += header.stored_len;
	}
}

/*
 * Have the kernel fetch what follows an offset, while there is still half of the
 * last piece to work on.  For a few frames, it does as well by itself.
 */
static void
reader_prefetch(TempCompressReader *reader, int64 offset)
{
	int64		distance = reader->distance > 0 ? reader->distance : USUAL_DISTANCE;
	int64		from = Max(offset, reader->prefetched);
	int64		to = Min(from + distance, reader->stream->end.offset);

	if (reader->storage->prefetch != NULL && from <= offset + distance / 2 && from < to &&
		Min(distance, reader->stream->end.offset) > 2 * COMPRESS_BLCKSZ)
	{
		reader->storage->prefetch(reader->owner, tempcompress_stream_map(reader->stream, from), to - from);
		reader->prefetched = to;
	}
}

/*
 * Say how far to read ahead, and begin with that now.
 */
void
tempcompress_reader_prefetch(TempCompressReader *reader, int64 distance)
{
	reader->distance = Min(distance, MAX_DISTANCE);
	reader_prefetch(reader, 0);
}

/*
 * Make the window begin at "pos".
 */
static void
reader_load(TempCompressReader *reader, int64 pos)
{
	static char space[READ_SPACE];
	TempCompressFrameId id = {reader->stream->id};
	TempCompressHeader header;
	TempCompressMark mark;
	TempCompressMark next;
	size_t		lookahead;
	size_t		size;
	char	   *buffer;
	char	   *frame;
	const char *problem;
	instr_time	start;

	if (reader->cache != NULL && tempcompress_cache_lookup(reader->cache, pos))
		return;
	reader->window.len = 0;

	header = reader_find(reader, pos, &mark);
	id.pos = mark.pos;
	next.pos = mark.pos + header.data_len;
	next.offset = mark.offset + header.stored_len;
	lookahead = reader->stream->end.offset - next.offset >= (int64) sizeof(header) ? sizeof(header) : 0;
	if (reader->stream->gap > 0 && next.offset == reader->stream->settled.offset)
		lookahead = 0;

	/* What is read a second time may have left the kernel's cache. */
	if (mark.offset == 0 && reader->ahead.offset > USUAL_DISTANCE)
		reader->prefetched = 0;
	reader_prefetch(reader, mark.offset);

	size = TEMPCOMPRESS_RAW_HEADER + TYPEALIGN(BLCKSZ / 8, header.data_len) + sizeof(header);
	if (reader->cache == NULL && size > reader->buffer_size)
	{
		buffer = MemoryContextAlloc(GetMemoryChunkContext(reader), size);
		if (reader->buffer != NULL)
			pfree(reader->buffer);
		reader->buffer = buffer;
		reader->buffer_size = size;
	}
	buffer = reader->buffer;
	if (reader->cache != NULL)
		buffer = tempcompress_cache_alloc(reader->cache, mark.pos, header.data_len);

	/* A raw frame is read straight into place. */
	frame = header.method == TEMP_COMPRESSION_NONE ? buffer : space;
	buffer += TEMPCOMPRESS_RAW_HEADER;
	reader_input(reader, frame, header.stored_len + lookahead, mark.offset);

	start = tempcompress_usage_start();
	problem = tempcompress_frame_decode(frame, header.stored_len, id, buffer, header.data_len);
	if (problem != NULL)
		reader_report_damage(reader, mark.offset, problem);
	tempcompress_usage_coded(frame, false, start);

	reader->last = mark;
	reader->ahead = next;
	memset(&reader->ahead_header, 0, sizeof(header));
	memcpy(&reader->ahead_header, frame + header.stored_len, lookahead);

	reader->window.data = buffer + (pos - mark.pos);
	reader->window.pos = pos;
	reader->window.len = next.pos - pos;
	if (reader->cache != NULL)
		tempcompress_cache_insert(reader->cache, pos);
}

static pg_noinline size_t
reader_read_slow(TempCompressReader *reader, int64 pos, char *ptr, size_t size)
{
	size_t		done = 0;

	while (done < size && pos + (int64) done < reader->stream->end.pos)
	{
		if (reader->window.pos != pos + (int64) done || reader->window.len == 0)
			reader_load(reader, pos + done);
		done += tempcompress_read(reader, pos + done, ptr + done,
								  Min(size - done, reader->window.len));
	}

	return done;
}

/*
 * Read data at a position.  Returns less than "size" only at the stream's end.
 */
size_t
tempcompress_read(TempCompressReader *reader, int64 pos, void *ptr, size_t size)
{
	if (tempcompress_window_read(&reader->window, pos, ptr, size))
		return size;

	return reader_read_slow(reader, pos, ptr, size);
}

/*
 * Like tempcompress_read() for the rest of a frame, but without copying it.  The
 * reader must not use the cache, and *data is good until it is next used.
 */
size_t
tempcompress_read_frame(TempCompressReader *reader, int64 pos, const char **data)
{
	Assert(reader->cache == NULL);

	if (pos >= reader->stream->end.pos)
		return 0;
	reader_load(reader, pos);
	*data = reader->window.data;

	return reader->window.len;
}

/*
 * Return the end of the frame last read, as a hint for another reader.
 */
TempCompressMark
tempcompress_reader_ahead(TempCompressReader *reader)
{
	return reader->ahead;
}

/*
 * Tell a reader where a frame begins, not past what it is to read next.
 */
void
tempcompress_reader_hint(TempCompressReader *reader, TempCompressMark mark)
{
	if (mark.pos > reader->ahead.pos)
	{
		reader->ahead = mark;
		reader->ahead_header.stored_len = 0;
	}
}

/*
 * Forget where the frames after "pos" are, because they are about to move.
 */
void
tempcompress_reader_forget(TempCompressReader *reader, int64 pos)
{
	reader->index->nmarks = reader_count_marks(reader, pos);
	reader->prefetched = 0;
	reader->ahead_header.stored_len = 0;
	if (reader->ahead.pos > pos)
		memset(&reader->ahead, 0, sizeof(TempCompressMark));
	if (reader->last.pos > pos)
		memset(&reader->last, 0, sizeof(TempCompressMark));
}

/*
 * Announce that the frames from the one that holds "pos" are to be discarded, and
 * return where that begins.  What it has before "pos" is copied to "data".
 */
TempCompressMark
tempcompress_reader_cut(TempCompressReader *reader, int64 pos, char *data)
{
	TempCompressMark mark;

	Assert(reader->cache == NULL);

	reader_find(reader, pos, &mark);
	tempcompress_read(reader, mark.pos, data, pos - mark.pos);
	tempcompress_reader_forget(reader, mark.pos);
	reader->window.len = 0;

	return mark;
}

void
tempcompress_reader_free(TempCompressReader *reader)
{
	if (reader->cache != NULL)
		tempcompress_cache_free(reader->cache);
	if (reader->own_index.marks != NULL)
		pfree(reader->own_index.marks);
	if (reader->buffer != NULL)
		pfree(reader->buffer);
	pfree(reader);
}
