/*-------------------------------------------------------------------------
 *
 * sample.h
 *	  Running a query to see what it would put in temporary files.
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

/* sample.c */
extern void sample_query(SpillSample *sample, const char *query, int hash_batches,
						 int64 max_rows);

/* trial.c */
extern void check_may_compress(void);
extern ErrorData *run_and_roll_back(void (*run) (const char *sql, void *arg),
									const char *sql, void *arg);

#endif							/* TEMPCOMPRESS_SAMPLE_H */
