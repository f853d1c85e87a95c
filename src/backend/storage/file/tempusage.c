/*-------------------------------------------------------------------------
 *
 * tempusage.c
 *	  Counting the frames that a process writes and reads.
 *
 * Only frames of data are counted, not those of a file's index.  The frames
 * passed to us must be aligned, as they are in tempframe_scratch().
 *
 * pgBufferUsage gets a summary only, because it is copied for every row that
 * an instrumented plan node returns.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/tempusage.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "executor/instrument.h"
#include "storage/bufmgr.h"
#include "storage/tempframe.h"
#include "storage/tempusage.h"

TempMethodUsage pgTempUsage[NUM_TEMP_METHODS];

/*
 * Call this before encoding or decoding a frame that is to be counted.
 */
instr_time
tempusage_start(void)
{
	instr_time	start;

	if (track_io_timing)
		INSTR_TIME_SET_CURRENT(start);
	else
		INSTR_TIME_SET_ZERO(start);

	return start;
}

static instr_time
tempusage_elapsed(instr_time start)
{
	instr_time	elapsed = tempusage_start();

	INSTR_TIME_SUBTRACT(elapsed, start);

	return elapsed;
}

/*
 * Count a frame that has just been made of "len" bytes of data.
 */
void
tempusage_count_write(const char *frame, size_t len, instr_time start)
{
	const TempFrameHeader *header = (const TempFrameHeader *) frame;
	TempMethodUsage *usage = &pgTempUsage[header->method];
	size_t		stored_len = sizeof(TempFrameHeader) + header->length;
	instr_time	elapsed = tempusage_elapsed(start);

	usage->frames_written++;
	usage->raw_bytes += len;
	usage->stored_bytes += stored_len;
	INSTR_TIME_ADD(usage->encode_time, elapsed);

	pgBufferUsage.temp_frames[header->method]++;
	pgBufferUsage.temp_raw_bytes += len;
	pgBufferUsage.temp_stored_bytes += stored_len;
	INSTR_TIME_ADD(pgBufferUsage.temp_compress_time, elapsed);
}

/*
 * Count a frame that has just been decoded successfully.
 */
void
tempusage_count_read(const char *frame, instr_time start)
{
	const TempFrameHeader *header = (const TempFrameHeader *) frame;
	TempMethodUsage *usage = &pgTempUsage[header->method];
	instr_time	elapsed = tempusage_elapsed(start);

	usage->frames_read++;
	INSTR_TIME_ADD(usage->decode_time, elapsed);

	INSTR_TIME_ADD(pgBufferUsage.temp_decompress_time, elapsed);
}

/*
 * Add the counters of all methods to others, and reset them.  This is how
 * those of parallel workers get to the leader.
 */
void
tempusage_move(TempMethodUsage *to, TempMethodUsage *from)
{
	for (int i = 0; i < NUM_TEMP_METHODS; i++)
	{
		to[i].frames_written += from[i].frames_written;
		to[i].raw_bytes += from[i].raw_bytes;
		to[i].stored_bytes += from[i].stored_bytes;
		to[i].frames_read += from[i].frames_read;
		INSTR_TIME_ADD(to[i].encode_time, from[i].encode_time);
		INSTR_TIME_ADD(to[i].decode_time, from[i].decode_time);
	}
	memset(from, 0, NUM_TEMP_METHODS * sizeof(TempMethodUsage));
}
