/*-------------------------------------------------------------------------
 *
 * policy.c
 *	  The policy behind temp_file_compression = auto.
 *
 * This is arithmetic only: it is told what was measured, and says which method
 * to use next.  It reads no clock, so it can be tested on simulated workloads.
 * Times are in nanoseconds.  The README explains the reasoning.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/policy.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/tempcompress_auto.h"

/* No kernel moves a byte much more quickly than this. */
#define MIN_PRICE		0.25

/* The bytes over which the price is averaged; a few of the kernel's pauses apart */
#define PRICE_WINDOW	(8 * 1024 * 1024)

/* A price is held for up to two to this power times as many bytes. */
#define MAX_HOLD		6

/* Measuring a codec that is not in use may cost this share of the time. */
#define PROBE_SHARE		(1.0 / 64)

/* When space comes first, both codecs are tried after this many frames. */
#define RIVAL_FRAMES	8

/* The weight of a frame in the moving averages of its codec's yield */
#define SMOOTHING		0.25

void
tempcompress_policy_init(TempCompressPolicy *policy, bool have_lz4, bool have_zstd)
{
	memset(policy, 0, sizeof(*policy));
	if (have_lz4 || have_zstd)
	{
		policy->fast = have_lz4 ? TEMP_COMPRESSION_LZ4 : TEMP_COMPRESSION_ZSTD;
		policy->best = have_zstd ? TEMP_COMPRESSION_ZSTD : TEMP_COMPRESSION_LZ4;
	}
}

/*
 * Note a write.
 *
 * Compression may end the very stalls that led to it, so a short calm proves
 * little.  The price is therefore the highest of the recent averages.  If it
 * falls and then has to rise again, we look further back.
 */
void
tempcompress_policy_note_write(TempCompressLoad *load, size_t bytes, double time)
{
	double		counted;

	/*
	 * Any file system has a hiccup now and then, so a stall counts only as
	 * far as an earlier one bears it out.  That one is forgotten once it
	 * would not add up to TEMPCOMPRESS_LOW_PRICE over the bytes since.
	 */
	counted = Min(time, Max(load->stall, bytes * TEMPCOMPRESS_LOW_PRICE));
	load->stall = Max(load->stall - bytes * TEMPCOMPRESS_LOW_PRICE, time);

	load->average += (counted - load->average * bytes) / (PRICE_WINDOW + bytes);
	load->peak = Max(load->peak, load->average);
	load->price = Max(load->price, load->average);

	load->period_bytes += bytes;
	if (load->period_bytes < (int64) PRICE_WINDOW << load->hold)
		return;

	if (load->peak < load->price / 2)
		load->dropped = load->price;
	else if (load->dropped > 0 && load->peak > Max(load->dropped / 2, TEMPCOMPRESS_LOW_PRICE))
	{
		load->hold = Min(load->hold + 2, MAX_HOLD);
		load->dropped = 0;
	}
	else if (load->dropped > 0 && load->hold > 0)
		load->hold--;

	load->price = load->peak;
	load->peak = load->average;
	load->period_bytes = 0;
}

/*
 * Note the result of running a codec on a frame.
 */
void
tempcompress_policy_note_frame(TempCompressPolicy *policy, TempCompression method,
							   size_t len, size_t stored_len, double time)
{
	TempCompressYield *yield = &policy->yields[method];
	double		cost = Max(time, 1) / len;
	double		ratio = (double) stored_len / len;
	double		weight;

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
 * Choose the method for the next frame.  That is the one believed to be
 * quickest, or now and then another that is to be measured.
 */
TempCompression
tempcompress_policy_choose(TempCompressPolicy *policy, double price, TempCompressLevel level)
{
	TempCompressYield *yields = policy->yields;
	TempCompression method = level == TEMPCOMPRESS_ANY ? TEMP_COMPRESSION_NONE : policy->fast;

	if (policy->best == TEMP_COMPRESSION_NONE)
		return method;
	for (int i = 0; i < NUM_TEMP_METHODS; i++)
		yields[i].age++;

	if (level == TEMPCOMPRESS_BEST)
		return policy->best;

	price = Max(price, MIN_PRICE);
	for (TempCompression codec = policy->fast; codec <= policy->best; codec++)
	{
		if (yields[codec].cost > 0 &&
			policy_time(yields, codec, price) < policy_time(yields, method, price))
			method = codec;
	}

	/* Don't change codecs for a gain that one frame's timing can explain. */
	if (method != TEMP_COMPRESSION_NONE && yields[policy->current].cost > 0 &&
		policy_time(yields, policy->current, price) - policy_time(yields, method, price) <
		yields[policy->current].cost * SMOOTHING)
		method = policy->current;
	policy->current = method;

	if (policy_probe_is_due(yields, policy->fast, method, price))
		return policy->fast;

	/* The best codec needs the fast one to leave enough to save. */
	if (policy_probe_is_due(yields, policy->best, method, price) &&
		yields[policy->fast].ratio * price > yields[policy->fast].cost)
		return policy->best;

	return method;
}

/*
 * Should the fast codec be tried too, on a frame that is to be as small as can
 * be?  The "best" is not so on all data: lz4 finds shorter matches than zstd.
 */
bool
tempcompress_policy_wants_rival(const TempCompressPolicy *policy)
{
	const TempCompressYield *fast = &policy->yields[policy->fast];

	return policy->fast != policy->best &&
		(fast->age >= RIVAL_FRAMES || fast->ratio < policy->yields[policy->best].ratio);
}
