/*-------------------------------------------------------------------------
 *
 * usage.c
 *	  Counting the frames that a process writes and reads.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/usage.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/bufmgr.h"
#include "storage/tempcompress_internal.h"

StaticAssertDecl(lengthof(((TempCompressUsage *) NULL)->methods) == NUM_TEMP_METHODS,
				 "TempCompressUsage must have counts for each method");

TempCompressUsage pgTempCompressUsage;

TempCompressUsage_hook_type TempCompressUsage_hook = NULL;

/*
 * Call this before encoding or decoding a frame, and the next function after.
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

void
tempcompress_usage_coded(const char *frame, bool encoded, instr_time start)
{
	TempCompressUsage usage = {0};
	TempCompressCounts *counts = &usage.methods[tempcompress_frame_header(frame).method];
	instr_time	end = tempcompress_usage_start();

	if (encoded)
		INSTR_TIME_ACCUM_DIFF(counts->encode_time, end, start);
	else
	{
		counts->frames_read++;
		INSTR_TIME_ACCUM_DIFF(counts->decode_time, end, start);
	}
	tempcompress_usage_report(&usage);
}

/*
 * Add a range of a frame's stored bytes to *usage, with its part of the data.
 * Bytes count only once they are written, which some never are.
 */
void
tempcompress_usage_note(TempCompressUsage *usage, const char *frame, size_t from, size_t to)
{
	TempCompressHeader header = tempcompress_frame_header(frame);
	TempCompressCounts *counts = &usage->methods[header.method];

	counts->frames_written += to == header.stored_len;
	counts->stored_bytes += to - from;
	counts->raw_bytes += (uint64) header.data_len * to / header.stored_len -
		(uint64) header.data_len * from / header.stored_len;
}

/*
 * Move *usage to the process's counts.
 */
void
tempcompress_usage_report(TempCompressUsage *usage)
{
	usage->changes = 1;
	tempcompress_usage_add(&pgTempCompressUsage, usage);
	if (TempCompressUsage_hook)
		TempCompressUsage_hook(usage);
	memset(usage, 0, sizeof(*usage));
}

/* dst += add - sub */
void
tempcompress_usage_accum_diff(TempCompressUsage *dst, const TempCompressUsage *add,
							  const TempCompressUsage *sub)
{
	dst->changes += add->changes - sub->changes;
	dst->withheld += add->withheld - sub->withheld;
	for (int i = 0; i < NUM_TEMP_METHODS; i++)
	{
		TempCompressCounts *d = &dst->methods[i];
		const TempCompressCounts *a = &add->methods[i];
		const TempCompressCounts *s = &sub->methods[i];

		d->frames_written += a->frames_written - s->frames_written;
		d->raw_bytes += a->raw_bytes - s->raw_bytes;
		d->stored_bytes += a->stored_bytes - s->stored_bytes;
		d->taken_back_bytes += a->taken_back_bytes - s->taken_back_bytes;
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
