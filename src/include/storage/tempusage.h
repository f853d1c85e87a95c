/*-------------------------------------------------------------------------
 *
 * tempusage.h
 *	  Counting the frames that a process writes and reads.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempusage.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPUSAGE_H
#define TEMPUSAGE_H

#include "portability/instr_time.h"
#include "storage/tempcodec.h"

/*
 * The work done on frames of one method.  A frame that did not shrink counts
 * as TEMP_COMPRESSION_NONE.  Times are kept only if track_io_timing is on.
 */
typedef struct TempMethodUsage
{
	int64		frames_written;
	int64		raw_bytes;		/* the data in those frames */
	int64		stored_bytes;	/* their size, with headers */
	int64		frames_read;
	instr_time	encode_time;
	instr_time	decode_time;
} TempMethodUsage;

extern PGDLLIMPORT TempMethodUsage pgTempUsage[NUM_TEMP_METHODS];

extern instr_time tempusage_start(void);
extern void tempusage_count_write(const char *frame, size_t len, instr_time start);
extern void tempusage_count_read(const char *frame, instr_time start);
extern void tempusage_move(TempMethodUsage *to, TempMethodUsage *from);

#endif							/* TEMPUSAGE_H */
