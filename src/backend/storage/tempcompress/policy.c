/*-------------------------------------------------------------------------
 *
 * policy.c
 *	  The policy behind temp_file_compression = auto.
 *
 * This is arithmetic only: it is told what was measured, and says which method
 * to use next.  It reads no clock and has no state of its own, so it can be
 * tested on simulated workloads.  The README explains the reasoning.
 *
 * Times are in nanoseconds.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/policy.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/tempcompress_internal.h"

/*
 * The share of the room that we may spend on storing more than the best codec
 * would.  What fits in 1 / 1.2 of the room leaves a sixth of it over, and we
 * keep a margin.  Free space is shared with sessions that we know nothing of,
 * so we take only a quarter as much of that.
 */
#define LIMIT_SHARE		(1.0 / 8)
#define DISK_SHARE		(LIMIT_SHARE / 4)

/*
 * The "price" of a stored byte is the time that it takes to move.  No kernel
 * is much quicker than MIN_PRICE, and no codec is worth its while on ordinary
 * data below LOW_PRICE.
 */
#define MIN_PRICE		0.25
#define LOW_PRICE		1.0

/*
 * Writes drain in the background, so no wait warns us that they are going to
 * disk.  Linux by default starts on that when CACHE_SHARE of its cache is dirty.
 * Once spills have taken so much, we expect a price of at least DISK_PRICE,
 * which is that of 125MB/s.
 */
#define CACHE_SHARE		(1.0 / 10)
#define DISK_PRICE		8.0

/* The bytes over which the price is averaged; a few of the kernel's pauses apart */
#define PRICE_WINDOW	(8 * 1024 * 1024)

/* A price is held for up to two to this power times as many bytes. */
#define MAX_BACKOFF		6

/* Measuring a codec that is not in use may cost this share of the time. */
#define PROBE_SHARE		(1.0 / 64)

/* When room is short, both codecs are tried after this many frames. */
#define RIVAL_FRAMES	8

/* The weight of a frame in the moving averages of its codec's yield */
#define SMOOTHING		0.25

/*
 * Note a read or write.
 *
 * Compression may end the very stalls that led to it, so a short calm proves
 * little.  The price is therefore the highest of the recent averages.  If it
 * falls and then has to rise again, we look further back.
 */
void
tempcompress_policy_note_transfer(TempCompressLoad *load, size_t bytes, double time)
{
	double		counted;

	/*
	 * Any file system has a hiccup now and then, so a stall counts only as
	 * far as an earlier one bears it out.  That one is forgotten once it
	 * would not add up to LOW_PRICE over the bytes since.
	 */
	counted = Min(time, Max(load->stall, bytes * LOW_PRICE));
	load->stall = Max(load->stall - bytes * LOW_PRICE, time);

	load->average += (counted - load->average * bytes) / (PRICE_WINDOW + bytes);
	load->peak = Max(load->peak, load->average);
	load->price = Max(load->price, load->average);

	load->period_bytes += bytes;
	if (load->period_bytes < (int64) PRICE_WINDOW << load->backoff)
		return;

	if (load->peak < load->price / 2)
		load->dropped = load->price;
	else if (load->dropped > 0 && load->peak > Max(load->dropped / 2, LOW_PRICE))
	{
		load->backoff = Min(load->backoff + 2, MAX_BACKOFF);
		load->dropped = 0;
	}
	else if (load->dropped > 0 && load->backoff > 0)
		load->backoff--;

	load->price = load->peak;
	load->peak = load->average;
	load->period_bytes = 0;
}

/*
 * Note the result of encoding a frame.  "yields" has an element for each
 * method.
 */
void
tempcompress_policy_note_frame(TempCompressYield *yields, TempCompression method,
							   size_t len, size_t stored_len, double time)
{
	TempCompressYield *yield = &yields[method];
	double		cost = Max(time, 1) / len;
	double		ratio = (double) stored_len / len;
	double		weight;

	for (int i = 0; i < NUM_TEMP_METHODS; i++)
		yields[i].age++;
	if (method == TEMP_COMPRESSION_NONE)
		return;

	/*
	 * A sample can include any amount of time for which the process was not
	 * running, so limit what a high one can do.
	 */
	if (yield->cost > 0)
		cost = Min(cost, 2 * yield->cost);

	/* Average over a run of frames, but let a probe replace what is old. */
	weight = yield->cost > 0 && yield->age <= 2 ? SMOOTHING : 1;
	yield->cost += (cost - yield->cost) * weight;
	yield->ratio += (ratio - yield->ratio) * weight;
	yield->age = 0;
}

/*
 * The time that a method takes for a byte of data.  Each byte is both encoded
 * and decoded, and both written and read, so we can leave out the way back.
 */
static double
policy_time(const TempCompressYield *yields, TempCompression method, double price)
{
	if (method == TEMP_COMPRESSION_NONE)
		return price;

	return yields[method].cost + yields[method].ratio * price;
}

/*
 * Can we afford to measure a codec again, while another method is in use?
 */
static bool
policy_probe_is_due(const TempCompressYield *yields, TempCompression codec,
					TempCompression method, double price)
{
	double		time = policy_time(yields, method, price);
	double		loss = policy_time(yields, codec, price) - time;

	return yields[codec].age * time * PROBE_SHARE >= Max(loss, time / 2);
}

/*
 * Choose the method for the next frame.
 */
TempCompressChoice
tempcompress_policy_choose(const TempCompressConditions *conditions,
						   const TempCompressYield *yields)
{
	TempCompressChoice choice = {TEMP_COMPRESSION_NONE, TEMPCOMPRESS_FOR_TIME};
	TempCompression fast = conditions->have_lz4 ? TEMP_COMPRESSION_LZ4 : TEMP_COMPRESSION_ZSTD;
	TempCompression best = conditions->have_zstd ? TEMP_COMPRESSION_ZSTD : TEMP_COMPRESSION_LZ4;
	TempCompression current = conditions->current;
	double		price = Max(conditions->price,
							conditions->cache_used < CACHE_SHARE ? MIN_PRICE : DISK_PRICE);
	double		limit_spent = conditions->limit_used / LIMIT_SHARE;
	double		disk_spent = conditions->disk_used / DISK_SHARE;

	if (!conditions->have_lz4 && !conditions->have_zstd)
		return choice;
	choice.price = price;

	if (limit_spent >= 1 || disk_spent >= 1)
	{
		choice.method = choice.next = best;
		choice.reason = limit_spent >= 1 ? TEMPCOMPRESS_FOR_LIMIT : TEMPCOMPRESS_FOR_DISK;
		choice.search = true;

		/*
		 * The data can change at any time, so past LIMIT_SHARE we always run
		 * the best codec.  It is not the best on all data, though: lz4 finds
		 * shorter matches than zstd.
		 */
		if (limit_spent >= 1 || conditions->disk_used >= LIMIT_SHARE ||
			yields[best].cost == 0)
		{
			if (fast != best &&
				(yields[fast].age >= RIVAL_FRAMES || yields[fast].ratio < yields[best].ratio))
				choice.rival = fast;
			return choice;
		}

		/* Until then, the fast one will do if its excess is within our share. */
		if (yields[fast].cost > 0 &&
			disk_spent * (1 - yields[best].ratio / yields[fast].ratio) < 1 &&
			policy_time(yields, fast, price) < policy_time(yields, best, price))
			choice.method = fast;
	}
	else
	{
		choice.search = price >= LOW_PRICE;

		for (TempCompression codec = fast; codec <= best; codec++)
		{
			if (yields[codec].cost > 0 &&
				policy_time(yields, codec, price) < policy_time(yields, choice.method, price))
				choice.method = codec;
		}

		/* Don't change codecs for a gain that one frame's timing can explain. */
		if (choice.method != TEMP_COMPRESSION_NONE && yields[current].cost > 0 &&
			policy_time(yields, current, price) - policy_time(yields, choice.method, price) <
			yields[current].cost * SMOOTHING)
			choice.method = current;
	}

	/* For time, the best codec needs the fast one to leave enough to save. */
	if (policy_probe_is_due(yields, fast, choice.method, price))
		choice.next = fast;
	else if (policy_probe_is_due(yields, best, choice.method, price) &&
			 (choice.reason != TEMPCOMPRESS_FOR_TIME ||
			  yields[fast].ratio * price > yields[fast].cost))
		choice.next = best;
	else
		choice.next = choice.method;

	return choice;
}
