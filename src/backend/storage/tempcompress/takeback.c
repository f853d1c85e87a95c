/*-------------------------------------------------------------------------
 *
 * takeback.c
 *	  Compressing a stream's frames where they are.
 *
 * We go from the front: read a frame, encode it anew, and write it right after the
 * one before.  No frame grows, so we never overwrite one that is still to be read,
 * and the file does not grow.  Nor does any frame's data change, so positions stay
 * valid, and so do frames that have been decoded.
 *
 * What has been saved so far is a gap between the last frame written and the next
 * to be read.  The stream records it, so we can stop after any frame.  Only a
 * write that fails halfway can spoil one, which will then fail its check.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/takeback.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "miscadmin.h"
#include "storage/tempcompress_auto.h"

/*
 * Settle the frame after stream->settled.  Returns false if it is damaged.
 */
static bool
takeback_frame(TempCompressSpill *spill, TempCompressStream *stream,
			   const TempCompressStorage *storage, void *owner, int64 *goal)
{
	static char old[TEMPCOMPRESS_RAW_HEADER + COMPRESS_BLCKSZ];
	static char new[TEMPCOMPRESS_BOUND(COMPRESS_BLCKSZ)];
	static char space[COMPRESS_BLCKSZ];
	TempCompressFrameId id = {stream->id, stream->settled.pos};
	int64		offset = stream->settled.offset + stream->gap;
	size_t		new_len = Min(stream->end.offset - stream->settled.offset, (int64) sizeof(TempCompressHeader));
	TempCompressHeader header;
	bool		wanted;

	if (storage->read(owner, old, new_len, offset) < new_len)
		return false;
	header = tempcompress_frame_header(old);
	if (!tempcompress_frame_fits(header, stream->settled, stream->end))
		return false;

	wanted = !tempcompress_encoder_meets(spill->encoder, header.method, stream->level);
	if ((wanted || stream->gap > 0) &&
		storage->read(owner, old, header.stored_len, offset) < header.stored_len)
		return false;

	new_len = 0;
	if (wanted)
	{
		char	   *data = header.method == TEMP_COMPRESSION_NONE ? old + TEMPCOMPRESS_RAW_HEADER : space;
		instr_time	start = tempcompress_usage_start();

		if (tempcompress_frame_decode(old, header.stored_len, id, data, header.data_len) != NULL)
			return false;
		tempcompress_encoder_set_price(spill->encoder, 0, stream->level);
		new_len = tempcompress_encode(spill->encoder, data, header.data_len, new);
		if (new_len > 0)
		{
			tempcompress_frame_seal(new, id);
			tempcompress_usage_coded(new, true, start);
		}
	}

	if (new_len > 0 && new_len < header.stored_len)
	{
		TempCompressUsage usage = {0};

		storage->write(owner, new, new_len, stream->settled.offset);
		usage.methods[tempcompress_frame_header(new).method].taken_back_bytes = header.stored_len - new_len;
		tempcompress_usage_report(&usage);

		/* The rest may not be needed, and is far quicker to move. */
		if (header.method != TEMP_COMPRESSION_NONE && (*goal -= header.stored_len - new_len) <= 0)
			stream->level = TEMPCOMPRESS_FAST;
	}
	else
	{
		new_len = header.stored_len;
		if (stream->gap > 0)
			storage->write(owner, old, new_len, stream->settled.offset);
	}

	stream->settled.pos += header.data_len;
	stream->settled.offset += new_len;
	stream->end.offset -= header.stored_len - new_len;
	stream->gap += header.stored_len - new_len;

	return true;
}

/*
 * Give all of a stream's frames at least the codec of a level.  Pass its writer
 * and reader, if it has them.  What we save on frames that were compressed
 * already is deducted from *goal.
 *
 * Returns false if we have stopped, on reaching that or for an interrupt.  Unless
 * there is a gap, the owner can cut its storage at the stream's new end.
 */
bool
tempcompress_take_back(TempCompressSpill *spill, TempCompressStream *stream,
					   TempCompressLevel level, int64 *goal,
					   TempCompressWriter *writer, TempCompressReader *reader,
					   const TempCompressStorage *storage, void *owner)
{
	if (spill->method == TEMP_COMPRESSION_NONE)
		return true;
	if (writer != NULL)
		tempcompress_writer_drain(writer, PG_INT64_MAX);

	do
	{
		/* There is only one gap, so a pass must end before the next begins. */
		if (stream->level < level && stream->gap == 0)
		{
			stream->level = level;
			stream->settled.pos = stream->settled.offset = 0;
		}
		if (reader != NULL)
			tempcompress_reader_forget(reader, stream->settled.pos);

		while (stream->settled.offset < stream->end.offset)
		{
			/*
			 * Damage is no fault of the query that wants room.  Drop the rest
			 * of the frames, and their reader will find that they are
			 * missing.
			 */
			if (!takeback_frame(spill, stream, storage, owner, goal))
				break;
			if (reader != NULL)
				tempcompress_reader_mark(reader, stream->settled);
			if (stream->settled.offset < stream->end.offset && TEMPCOMPRESS_INTERRUPTED())
				return false;
		}
		stream->end.offset = stream->settled.offset;
		stream->settled = stream->end;
		stream->gap = 0;
	} while (stream->level < level && *goal > 0);

	return stream->level >= level;
}

/*
 * Make a stream end where one of its frames begins.  Its writer must have been
 * flushed.  Returns the size at which the owner can cut its storage.
 */
int64
tempcompress_stream_cut(TempCompressStream *stream, TempCompressMark mark)
{
	if (mark.pos <= stream->settled.pos)
	{
		stream->settled = mark;
		stream->gap = 0;
	}
	stream->end = mark;

	return mark.offset + stream->gap;
}
