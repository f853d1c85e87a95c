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

StaticAssertDecl(lengthof(((TempCompressTotals *) NULL)->frames) == NUM_TEMP_METHODS, "wrong methods");
StaticAssertDecl(lengthof(((TempCompressTotals *) NULL)->reasons) == NUM_TEMPCOMPRESS_REASONS, "wrong reasons");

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

/*
 * Say why a frame is, or is not, being compressed.
 */
void
tempcompress_usage_reason(TempCompressReason reason)
{
	TempCompressUsage usage = {0};

	usage.reasons[reason]++;
	tempcompress_usage_report(&usage);
}

/* dst += add */
void
tempcompress_usage_add(TempCompressUsage *dst, const TempCompressUsage *add)
{
	dst->changes += add->changes;
	for (int i = 0; i < NUM_TEMP_METHODS; i++)
	{
		dst->methods[i].frames_written += add->methods[i].frames_written;
		dst->methods[i].raw_bytes += add->methods[i].raw_bytes;
		dst->methods[i].stored_bytes += add->methods[i].stored_bytes;
		dst->methods[i].taken_back_bytes += add->methods[i].taken_back_bytes;
		dst->methods[i].frames_read += add->methods[i].frames_read;
		INSTR_TIME_ADD(dst->methods[i].encode_time, add->methods[i].encode_time);
		INSTR_TIME_ADD(dst->methods[i].decode_time, add->methods[i].decode_time);
	}
	for (int i = 0; i < NUM_TEMPCOMPRESS_REASONS; i++)
		dst->reasons[i] += add->reasons[i];
}

/* Likewise, summing over the methods */
void
tempcompress_totals_add(TempCompressTotals *dst, const TempCompressUsage *add)
{
	dst->changes += add->changes;
	for (int i = 0; i < NUM_TEMP_METHODS; i++)
	{
		dst->frames[i] += add->methods[i].frames_written;
		dst->raw_bytes += add->methods[i].raw_bytes;
		dst->stored_bytes += add->methods[i].stored_bytes;
		dst->taken_back_bytes += add->methods[i].taken_back_bytes;
		INSTR_TIME_ADD(dst->encode_time, add->methods[i].encode_time);
		INSTR_TIME_ADD(dst->decode_time, add->methods[i].decode_time);
	}
	for (int i = 0; i < NUM_TEMPCOMPRESS_REASONS; i++)
		dst->reasons[i] += add->reasons[i];
}

/* dst += add - sub */
void
tempcompress_usage_accum_diff(TempCompressUsage *dst, const TempCompressUsage *add,
							  const TempCompressUsage *sub)
{
	tempcompress_usage_add(dst, add);
	dst->changes -= sub->changes;
	for (int i = 0; i < NUM_TEMP_METHODS; i++)
	{
		dst->methods[i].frames_written -= sub->methods[i].frames_written;
		dst->methods[i].raw_bytes -= sub->methods[i].raw_bytes;
		dst->methods[i].stored_bytes -= sub->methods[i].stored_bytes;
		dst->methods[i].taken_back_bytes -= sub->methods[i].taken_back_bytes;
		dst->methods[i].frames_read -= sub->methods[i].frames_read;
		INSTR_TIME_SUBTRACT(dst->methods[i].encode_time, sub->methods[i].encode_time);
		INSTR_TIME_SUBTRACT(dst->methods[i].decode_time, sub->methods[i].decode_time);
	}
	for (int i = 0; i < NUM_TEMPCOMPRESS_REASONS; i++)
		dst->reasons[i] -= sub->reasons[i];
}
