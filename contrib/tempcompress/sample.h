/*-------------------------------------------------------------------------
 *
 * sample.h
 *	  Sampling what a query's rows would put in a temporary file.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * contrib/tempcompress/sample.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_SAMPLE_H
#define TEMPCOMPRESS_SAMPLE_H

#define MAX_SAMPLE_FRAMES	256

/* We imitate no more files than this, to bound our memory. */
#define MAX_SAMPLE_FILES	128

typedef struct SpillSample
{
	int64		total_bytes;	/* of all rows, sampled or not */

	/* The data of some frames.  All but the last have COMPRESS_BLCKSZ bytes. */
	char	   *data;
	size_t		len;
} SpillSample;

extern void sample_query(SpillSample *sample, const char *query, int hash_batches,
						 int64 max_rows);

#endif							/* TEMPCOMPRESS_SAMPLE_H */
