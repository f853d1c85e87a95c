/*-------------------------------------------------------------------------
 *
 * temppolicy.h
 *	  The policy behind temp_file_compression = auto.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/temppolicy.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPPOLICY_H
#define TEMPPOLICY_H

#include "storage/tempcodec.h"

/* All times are in nanoseconds.  Both structs start as zeroes. */

/* What a process has learned about its storage. */
typedef struct TempLoad
{
	double		write_cost;		/* CPU time for each byte written */
	double		stall_price;	/* waiting time to expect for each byte moved */

	/* The epoch in progress, and those before it */
	int64		epoch_bytes;
	double		epoch_stall;
	double		recent_stall;	/* moving average, for each byte moved */
	int			stall_memory;	/* epochs until the last stall is forgotten */

	/* Lowering stall_price; see temppolicy_end_epoch() */
	int			calm_epochs;
	int			false_dawns;
	int			probation;
	double		dropped_price;
} TempLoad;

/* What one method makes of a file's data. */
typedef struct TempMethodYield
{
	float		cost;			/* time for each byte encoded */
	float		ratio;			/* stored size / raw size */
	int16		samples;		/* frames measured, up to as many as we need */
	int16		idle;			/* frames since the last of them */
} TempMethodYield;

/* A set of methods */
#define TEMP_METHOD_BIT(method)		(1 << (method))

extern void temppolicy_note_write(TempLoad *load, size_t bytes, double time);
extern void temppolicy_note_transfer(TempLoad *load, size_t bytes, double stall);
extern void temppolicy_note_frame(TempMethodYield *yields, TempCompression method,
								  size_t len, size_t stored_len, double time);
extern TempCompression temppolicy_choose(const TempLoad *load,
										 const TempMethodYield *yields, int methods,
										 double limit_used);

#endif							/* TEMPPOLICY_H */
