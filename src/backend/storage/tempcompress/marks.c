/*-------------------------------------------------------------------------
 *
 * marks.c
 *	  Remembering where frames are.
 *
 * Frames vary in length, so the only way to the one that holds a position is
 * to start at an earlier one and follow the headers.  A "mark" is such a
 * starting point.  Every frame of a small spill gets one.  As the spill grows
 * its marks are thinned out, so that they take a bounded amount of memory.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/marks.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/tempcompress_internal.h"

/*
 * The most marks in a spill.  They take 256kB, and by default cover every
 * frame of 512MB.
 */
#define MAX_MARKS	16384

/*
 * Drop every other mark.  The first frame of a stream never has one, so we
 * begin by dropping.
 */
static void
marks_thin(TempCompressSpill *spill)
{
	dlist_iter	iter;

	spill->mark_spacing = Max(2 * spill->mark_spacing, COMPRESS_BLCKSZ + 1);
	spill->nmarks = 0;

	dlist_foreach(iter, &spill->streams)
	{
		TempCompressStream *stream = dlist_container(TempCompressStream, node, iter.cur);

		stream->nmarks /= 2;
		for (int i = 0; i < stream->nmarks; i++)
			stream->marks[i] = stream->marks[2 * i + 1];
		spill->nmarks += stream->nmarks;
	}
}

/*
 * Note the place of a frame, if it is far enough past the last mark.
 */
void
tempcompress_marks_add(TempCompressStream *stream, TempCompressMark mark)
{
	TempCompressSpill *spill = stream->spill;
	int			n = stream->nmarks;

	if (mark.pos <= (n > 0 ? stream->marks[n - 1].pos : 0) + spill->mark_spacing)
		return;

	/* The array doubles whenever its length is a power of two. */
	if (stream->marks == NULL)
		stream->marks = MemoryContextAlloc(spill->context, sizeof(mark));
	else if (n > 0 && pg_nextpower2_32(n) == (uint32) n)
		stream->marks = repalloc_array(stream->marks, TempCompressMark, 2 * n);
	stream->marks[stream->nmarks++] = mark;

	if (++spill->nmarks > MAX_MARKS)
		marks_thin(spill);
}

/*
 * Return the last known frame that begins at or before the current position.
 */
TempCompressMark
tempcompress_marks_search(TempCompressStream *stream)
{
	TempCompressMark best = {0, 0};
	int			low = 0;
	int			high = stream->nmarks;

	while (low < high)
	{
		int			middle = low + (high - low) / 2;

		if (stream->marks[middle].pos <= stream->pos)
		{
			best = stream->marks[middle];
			low = middle + 1;
		}
		else
			high = middle;
	}

	if (stream->ahead.pos <= stream->pos && stream->ahead.pos > best.pos)
		return stream->ahead;
	return best;
}

/*
 * Drop all of a stream's marks.  That only makes it slower to seek in.
 */
void
tempcompress_marks_free(TempCompressStream *stream)
{
	if (stream->marks != NULL)
		pfree(stream->marks);
	stream->marks = NULL;
	stream->spill->nmarks -= stream->nmarks;
	stream->nmarks = 0;
}

/*
 * Forget the frames past the end of a stream that has been shortened.
 */
void
tempcompress_marks_truncate(TempCompressStream *stream)
{
	while (stream->nmarks > 0 && stream->marks[stream->nmarks - 1].pos > stream->size)
	{
		stream->nmarks--;
		stream->spill->nmarks--;
	}

	memset(&stream->ahead, 0, sizeof(stream->ahead));
	memset(&stream->ahead_header, 0, sizeof(stream->ahead_header));
}
