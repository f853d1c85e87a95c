/*-------------------------------------------------------------------------
 *
 * usage.c
 *	  Counting the frames that a process writes and reads.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/usage.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/bufmgr.h"
#include "storage/tempcompress_internal.h"

TempCompressUsage pgTempCompressUsage;

TempCompressUsage_hook_type TempCompressUsage_hook = NULL;

/*
 * Call this before encoding or decoding a frame that is to be counted.
 */
instr_time
tempcompress_usage_start(void)
{
	instr_time	start;

	if (track_io_timing)
		INSTR_TIME_SET_CURRENT(start);
	else
		INSTR_TIME_SET_ZERO(start);

	return start;
}

/*
 * Count a frame that has just been encoded, or decoded.
 */
void
tempcompress_usage_count(const char *frame, bool write, instr_time start)
{
	TempCompressHeader header = tempcompress_frame_header(frame);
	TempCompressUsage usage = {.frames = 1};
	TempCompressCounts *counts = &usage.methods[header.method];
	instr_time	end = tempcompress_usage_start();

	if (write)
	{
		counts->frames_written++;
		counts->raw_bytes += header.data_len;
		counts->stored_bytes += header.stored_len;
		INSTR_TIME_ACCUM_DIFF(counts->encode_time, end, start);
	}
	else
	{
		counts->frames_read++;
		INSTR_TIME_ACCUM_DIFF(counts->decode_time, end, start);
	}

	tempcompress_usage_add(&pgTempCompressUsage, &usage);
	if (TempCompressUsage_hook)
		TempCompressUsage_hook(&usage);
}

/* dst += add - sub */
void
tempcompress_usage_accum_diff(TempCompressUsage *dst, const TempCompressUsage *add,
							  const TempCompressUsage *sub)
{
	dst->frames += add->frames - sub->frames;
	for (int i = 0; i < NUM_TEMP_METHODS; i++)
	{
		TempCompressCounts *d = &dst->methods[i];
		const TempCompressCounts *a = &add->methods[i];
		const TempCompressCounts *s = &sub->methods[i];

		d->frames_written += a->frames_written - s->frames_written;
		d->raw_bytes += a->raw_bytes - s->raw_bytes;
		d->stored_bytes += a->stored_bytes - s->stored_bytes;
		d->frames_read += a->frames_read - s->frames_read;
		INSTR_TIME_ACCUM_DIFF(d->encode_time, a->encode_time, s->encode_time);
		INSTR_TIME_ACCUM_DIFF(d->decode_time, a->decode_time, s->decode_time);
	}
}

/* dst += add */
void
tempcompress_usage_add(TempCompressUsage *dst, const TempCompressUsage *add)
{
	static const TempCompressUsage nothing = {0};

	tempcompress_usage_accum_diff(dst, add, &nothing);
}
