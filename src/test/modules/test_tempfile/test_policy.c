/*-------------------------------------------------------------------------
 *
 * test_policy.c
 *	  A simulated machine on which to test the policy of "auto".
 *
 * A query produces frames at a steady pace.  What it writes drains to a disk
 * in the background, and it is stalled in bursts while too much is waiting,
 * as by an operating system's cache.  Measured times are noisy, and those of
 * the codecs now and then include a wait for the CPU.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_policy.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "access/htup_details.h"
#include "common/pg_prng.h"
#include "funcapi.h"
#include "storage/tempcompress_auto.h"
#include "utils/builtins.h"

#define FRAME_SIZE		32768
#define MEGABYTE		(1024 * 1024)

/* Nanoseconds for each byte */
#define QUERY_COST		6.0

#define DIRTY_LIMIT		(16 * MEGABYTE)
#define DIRTY_RELIEF	(2 * MEGABYTE)

static const double method_costs[] = {0, 1.0, 3.0};
static const double method_ratios[] = {1.0, 0.4, 0.2};

typedef struct SimulatedMachine
{
	pg_prng_state prng;
	double		bandwidth;		/* bytes a nanosecond */
	double		write_cost;		/* nanoseconds a byte, without a stall */
	double		dirty;			/* bytes waiting for the disk */
	double		clock;
} SimulatedMachine;

static SimulatedMachine machine;
static TempCompressLoad load;
static TempCompressPolicy policy;

static double
add_noise(double time)
{
	return time * (0.9 + 0.2 * pg_prng_double(&machine.prng));
}

/*
 * Produce and write one frame, and return the time that the write took.
 */
static double
run_frame(SimulatedMachine *m, TempCompression method)
{
	double		stored = FRAME_SIZE * method_ratios[method];
	double		work = FRAME_SIZE * (QUERY_COST + method_costs[method]);
	double		write = stored * m->write_cost;

	m->dirty = Max(m->dirty - (work + write) * m->bandwidth, 0) + stored;
	if (m->dirty > DIRTY_LIMIT)
	{
		write += DIRTY_RELIEF / m->bandwidth;
		m->dirty -= DIRTY_RELIEF;
	}
	m->clock += work + write;

	return write;
}

/*
 * probe_memory(root text) returns int8
 */
PG_FUNCTION_INFO_V1(probe_memory);
Datum
probe_memory(PG_FUNCTION_ARGS)
{
	int64		cache_size;

	PG_RETURN_INT64(tempcompress_probe_memory(text_to_cstring(PG_GETARG_TEXT_PP(0)), &cache_size));
}

/*
 * probe_disk(directory text) returns float8
 */
PG_FUNCTION_INFO_V1(probe_disk);
Datum
probe_disk(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(tempcompress_probe_disk(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}

/*
 * simulation_reset(lz4 bool, zstd bool)
 */
PG_FUNCTION_INFO_V1(simulation_reset);
Datum
simulation_reset(PG_FUNCTION_ARGS)
{
	memset(&machine, 0, sizeof(machine));
	memset(&load, 0, sizeof(load));
	tempcompress_policy_init(&policy, PG_GETARG_BOOL(0), PG_GETARG_BOOL(1));
	pg_prng_seed(&machine.prng, 1);

	PG_RETURN_VOID();
}

/*
 * simulate(megabytes int4, mb_per_second float8, write_cost float8,
 *			hiccup_ms float8, least_price float8, level int4,
 *			OUT method text, OUT share float8, OUT slowdown float8,
 *			OUT changes int4)
 *
 * Carry on for a while.  Returns the method used most, for what share of the
 * frames, the time taken relative to the best fixed method, and how often the
 * choice changed.
 */
PG_FUNCTION_INFO_V1(simulate);
Datum
simulate(PG_FUNCTION_ARGS)
{
	int			nframes = PG_GETARG_INT32(0) * (MEGABYTE / FRAME_SIZE);
	double		hiccup = PG_GETARG_FLOAT8(3) * 1e6;
	bool		usable[] = {true, policy.fast == TEMP_COMPRESSION_LZ4, policy.best == TEMP_COMPRESSION_ZSTD};
	int			counts[NUM_TEMP_METHODS] = {0};
	int			most = 0;
	int			changes = 0;
	double		best = 0;
	TupleDesc	desc;
	Datum		values[4];
	bool		nulls[4] = {0};

	machine.bandwidth = PG_GETARG_FLOAT8(1) / 1000;
	machine.write_cost = PG_GETARG_FLOAT8(2);
	machine.clock = 0;

	for (int fixed = 0; fixed < NUM_TEMP_METHODS; fixed++)
	{
		SimulatedMachine copy = machine;

		if (!usable[fixed])
			continue;
		for (int i = 0; i < nframes; i++)
			run_frame(&copy, fixed);
		best = fixed == 0 ? copy.clock : Min(best, copy.clock);
	}

	for (int i = 0; i < nframes; i++)
	{
		TempCompression previous = policy.current;
		TempCompression method = tempcompress_policy_choose(&policy, Max(load.price, PG_GETARG_FLOAT8(4)),
															PG_GETARG_INT32(5));
		size_t		stored = FRAME_SIZE * method_ratios[method];
		double		time = add_noise(FRAME_SIZE * method_costs[method]);

		if (!usable[method])
			elog(ERROR, "the policy chose a method that it does not have");

		changes += policy.current != previous;

		if (pg_prng_double(&machine.prng) < 0.005)
			time += 10e6;
		if (method != TEMP_COMPRESSION_NONE)
			tempcompress_policy_note_frame(&policy, method, FRAME_SIZE, stored, time);

		time = add_noise(run_frame(&machine, method)) + (i == 0 ? hiccup : 0);
		tempcompress_policy_note_write(&load, stored, time);
		if (++counts[method] > counts[most])
			most = method;
	}

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	values[0] = CStringGetTextDatum(tempcompress_method_name(most));
	values[1] = Float8GetDatum((double) counts[most] / nframes);
	values[2] = Float8GetDatum(machine.clock / best);
	values[3] = Int32GetDatum(changes);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}
