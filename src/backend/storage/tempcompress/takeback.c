/*-------------------------------------------------------------------------
 *
 * takeback.c
 *	  Compressing a stream's frames where they are.
 *
 * We go from the front: read a frame, encode it with the best codec, and write it
 * right after the one before.  No frame grows, so we never overwrite one that is
 * still to be read, and the file does not grow.  Nor does any frame's data change, so
 * positions stay valid, and so do frames that have been decoded.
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
#include "storage/tempcompress_internal.h"

/*
 * Settle the frame after stream->settled.  "reader" has the stream as it was.
 */
static void
takeback_frame(TempCompressSpill *spill, TempCompressStream *stream,
			   const TempCompressStorage *storage, void *owner, TempCompressReader *reader)
{
	static char data[COMPRESS_BLCKSZ];
	static char frame[TEMPCOMPRESS_BOUND(COMPRESS_BLCKSZ)];
	TempCompressFrameId id = {stream->id, stream->settled.pos};
	TempCompressMark next;
	TempCompressMark mark = tempcompress_reader_locate(reader, id.pos, &next);
	int64		old_len = next.offset - mark.offset;
	int64		new_len = 0;
	int64		settled = Min(stream->loose, old_len);

	if (stream->loose > 0)
	{
		size_t		len = tempcompress_read(reader, id.pos, data, next.pos - id.pos);
		instr_time	start = tempcompress_usage_start();

		new_len = tempcompress_encode(spill->encoder, data, len, frame);
		if (new_len > 0)
		{
			tempcompress_frame_seal(frame, id);
			tempcompress_usage_coded(frame, true, start);
		}
	}

	if (new_len > 0 && new_len < old_len)
	{
		TempCompressUsage usage = {0};

		storage->write(owner, frame, new_len, stream->settled.offset);
		usage.methods[tempcompress_frame_header(frame).method].taken_back_bytes = old_len - new_len;
		tempcompress_usage_report(&usage);
	}
	else
	{
		/* Move it as it is.  Any damage is left for its reader to find. */
		new_len = old_len;
		if (stream->gap > 0)
			storage->write(owner, frame,
						   storage->read(owner, frame, old_len, stream->settled.offset + stream->gap),
						   stream->settled.offset);
	}

	stream->settled.pos = next.pos;
	stream->settled.offset += new_len;
	stream->end.offset -= old_len - new_len;
	stream->gap += old_len - new_len;
	stream->loose -= settled;
	tempcompress_meter_count(spill->meter, TEMPCOMPRESS_HELD, new_len - old_len);
	tempcompress_meter_count(spill->meter, TEMPCOMPRESS_LOOSE, -settled);
	tempcompress_reader_hint(reader, next);
}

/*
 * Make a stream as small as we can.  Its writer must have been drained, and its
 * readers must have forgotten what follows stream->settled.
 *
 * Returns false if we had to stop for an interrupt.  Otherwise the owner can
 * cut its storage at the stream's new end.
 */
bool
tempcompress_take_back(TempCompressSpill *spill, TempCompressStream *stream,
					   const TempCompressStorage *storage, void *owner)
{
	TempCompressStream before = *stream;
	TempCompressReader *reader = tempcompress_reader_create(CurrentMemoryContext, &before,
															storage, owner);
	bool		interrupted = false;

	tempcompress_reader_hint(reader, before.settled);
	tempcompress_encoder_set_price(spill->encoder, TEMPCOMPRESS_NO_ROOM);
	stream->moves++;

	while (!interrupted && stream->settled.pos < stream->end.pos &&
		   (stream->loose > 0 || stream->gap > 0))
	{
		takeback_frame(spill, stream, storage, owner, reader);
		interrupted = INTERRUPTS_PENDING_CONDITION() && INTERRUPTS_CAN_BE_PROCESSED();
	}
	tempcompress_reader_free(reader);

	if (interrupted && stream->settled.pos < stream->end.pos)
		return false;

	stream->settled = stream->end;
	stream->gap = 0;

	return true;
}

/*
 * Make a stream end where one of its frames begins.  Its writer must have been
 * flushed, and its readers cannot be used again.  Returns the size at which the
 * owner can cut its storage.
 */
int64
tempcompress_stream_cut(TempCompressSpill *spill, TempCompressStream *stream,
						TempCompressMark mark)
{
	int64		loose;

	if (mark.pos <= stream->settled.pos)
	{
		stream->settled = mark;
		stream->gap = 0;
	}
	loose = Min(stream->loose, mark.offset - stream->settled.offset);

	tempcompress_meter_count(spill->meter, TEMPCOMPRESS_HELD, mark.offset - stream->end.offset);
	tempcompress_meter_count(spill->meter, TEMPCOMPRESS_LOOSE, loose - stream->loose);
	stream->end = mark;
	stream->loose = loose;

	return mark.offset + stream->gap;
}
