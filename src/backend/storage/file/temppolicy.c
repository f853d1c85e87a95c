/*-------------------------------------------------------------------------
 *
 * temppolicy.c
 *	  The policy behind temp_file_compression = auto.
 *
 * This is arithmetic only: it is told what was measured, and says which
 * method to use next.  It reads no clock and has no state of its own, so it
 * can be tested on simulated workloads.  README.compression explains the
 * reasoning.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/temppolicy.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/temppolicy.h"

/* Stalls are summed over this many bytes moved, and averaged over epochs. */
#define EPOCH_BYTES			(2 * 1024 * 1024)
#define SMOOTHING			8

/*
 * A stalled epoch counts only if there was another within this many.  Long
 * stalls are remembered longer, since they matter even if they are far apart.
 */
#define STALL_MEMORY(time)	(16 + (int) Min((time) / 4e6, 1000))

/* The load is calm while stalls are below this fraction of their price. */
#define CALM_FRACTION		0.25

/* Calm epochs before the price drops; four times more after each false dawn. */
#define MIN_PATIENCE		16
#define MAX_FALSE_DAWNS		3

/* Epochs for which a drop has to hold, not to be a false dawn. */
#define PROBATION			256

/* Frames that it takes to measure a method, and for that to go stale. */
#define NEEDED_SAMPLES		4
#define MAX_IDLE			256

/* Until zstd is measured, we hope for this, compared to lz4. */
#define ZSTD_HOPED_COST		1.5
#define ZSTD_HOPED_RATIO	0.7

/*
 * We have to decide before the data is read back.  Decoding takes at most as
 * long as encoding, and we assume the worst, so as to compress only where the
 * gain is clear.  Reading and then discarding a file's pages takes about as
 * long as writing them.
 */
#define CODEC_ROUND_TRIP	2.0
#define IO_ROUND_TRIP		2.0

/*
 * Past this fraction of temp_file_limit, space has a price of its own.  It
 * starts at that of a slow disk, and rises to where time hardly matters.
 */
#define LIMIT_NEAR			0.25
#define SPACE_PRICE(used)	(200 * (used) * (used))

/*
 * Update a moving average of CPU time.  A sample can include any amount of
 * time for which the process was not running, so limit what one can do.
 */
static double
average_cost(double average, double sample)
{
	if (average == 0)
		return sample;
	return average + (Min(sample, 2 * average) - average) / SMOOTHING;
}

/*
 * Note the time taken by a write that did not stall.
 */
void
temppolicy_note_write(TempLoad *load, size_t bytes, double time)
{
	load->write_cost = average_cost(load->write_cost, time / bytes);
}

/*
 * Bring the price of stalls up to date.
 *
 * It rises at once.  But calm may only mean that compression is doing its
 * job, so it falls only after a while; and each time that the stalls then
 * come back, we wait longer before the next attempt.
 */
static void
temppolicy_end_epoch(TempLoad *load)
{
	double		stall = load->epoch_stall / load->epoch_bytes;

	/* Any file system has a hiccup now and then. */
	if (stall > load->write_cost * CALM_FRACTION)
	{
		if (load->stall_memory == 0)
			stall = 0;
		load->stall_memory = STALL_MEMORY(load->epoch_stall);
	}
	else if (load->stall_memory > 0)
		load->stall_memory--;

	load->epoch_stall = 0;
	load->epoch_bytes = 0;

	load->recent_stall += (stall - load->recent_stall) / SMOOTHING;
	load->stall_price = Max(load->stall_price, load->recent_stall);

	if (load->probation > 0)
	{
		if (load->recent_stall > load->dropped_price * CALM_FRACTION)
		{
			load->false_dawns = Min(load->false_dawns + 1, MAX_FALSE_DAWNS);
			load->stall_price = Max(load->stall_price, load->dropped_price);
			load->probation = 0;
		}
		else if (--load->probation == 0)
			load->false_dawns = 0;
	}

	if (load->recent_stall >= load->stall_price * CALM_FRACTION)
		load->calm_epochs = 0;
	else if (++load->calm_epochs >= MIN_PATIENCE << (2 * load->false_dawns))
	{
		/* A price too low to have mattered is not put on probation. */
		if (load->probation == 0 && load->stall_price > load->write_cost)
		{
			load->dropped_price = load->stall_price;
			load->probation = PROBATION;
		}
		load->stall_price = load->recent_stall;
		load->calm_epochs = 0;
	}
}

/*
 * Note a read or write, and for how long it waited for the storage.
 */
void
temppolicy_note_transfer(TempLoad *load, size_t bytes, double stall)
{
	load->epoch_bytes += bytes;
	load->epoch_stall += stall;
	if (load->epoch_bytes >= EPOCH_BYTES)
		temppolicy_end_epoch(load);
}

/*
 * Note the result of encoding a frame.  "yields" has an element for each
 * method.
 */
void
temppolicy_note_frame(TempMethodYield *yields, TempCompression method,
					  size_t len, size_t stored_len, double time)
{
	TempMethodYield *yield = &yields[method];
	double		cost = time / len;
	double		ratio = (double) stored_len / len;

	if (yield->samples < NEEDED_SAMPLES)
	{
		/* The first frames pay for cold caches, so believe the quickest. */
		yield->cost = yield->samples == 0 ? cost : Min(yield->cost, cost);
		yield->samples++;
		yield->ratio += (ratio - yield->ratio) / yield->samples;
	}
	else
	{
		yield->cost = average_cost(yield->cost, cost);
		yield->ratio += (ratio - yield->ratio) / SMOOTHING;
	}
	yield->idle = 0;

	for (int i = 0; i < NUM_TEMP_METHODS; i++)
	{
		if (++yields[i].idle > MAX_IDLE)
			memset(&yields[i], 0, sizeof(TempMethodYield));
	}
}

/*
 * What to expect of a method.  For one that has not been measured lately we
 * hope for the best, so that it gets tried if it might be worthwhile.
 */
static TempMethodYield
temppolicy_expect(const TempMethodYield *yields, int methods, TempCompression method)
{
	TempMethodYield yield = {0};

	if (yields[method].samples == NEEDED_SAMPLES)
		yield = yields[method];
	else if (method == TEMP_COMPRESSION_NONE)
		yield.ratio = 1;
	else if (method == TEMP_COMPRESSION_ZSTD &&
			 (methods & TEMP_METHOD_BIT(TEMP_COMPRESSION_LZ4)))
	{
		yield = temppolicy_expect(yields, methods, TEMP_COMPRESSION_LZ4);
		yield.cost *= ZSTD_HOPED_COST;
		yield.ratio *= ZSTD_HOPED_RATIO;
	}

	return yield;
}

/*
 * Choose the method for the next frame.
 *
 * "methods" is the set of codecs that can be used, and limit_used is the
 * fraction of temp_file_limit in use.
 */
TempCompression
temppolicy_choose(const TempLoad *load, const TempMethodYield *yields, int methods,
				  double limit_used)
{
	double		byte_price = IO_ROUND_TRIP * (load->write_cost + load->stall_price);
	TempCompression best = TEMP_COMPRESSION_NONE;
	double		best_score = -1;

	if (limit_used >= LIMIT_NEAR)
		byte_price += SPACE_PRICE(limit_used);

	methods |= TEMP_METHOD_BIT(TEMP_COMPRESSION_NONE);

	for (int method = 0; method < NUM_TEMP_METHODS; method++)
	{
		TempMethodYield yield;
		double		score;

		if (!(methods & TEMP_METHOD_BIT(method)))
			continue;

		yield = temppolicy_expect(yields, methods, method);
		score = CODEC_ROUND_TRIP * yield.cost + yield.ratio * byte_price;

		if (best_score < 0 || score < best_score)
		{
			best = method;
			best_score = score;
		}
	}

	return best;
}
