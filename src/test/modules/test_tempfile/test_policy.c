/*-------------------------------------------------------------------------
 *
 * test_policy.c
 *	  A simulated machine on which to test temppolicy.c.
 *
 * A query produces frames at a steady pace.  What it writes drains to a disk
 * in the background, and it is stalled in bursts while too much is waiting,
 * as by an operating system's cache.  Measured times are noisy, and now and
 * then include a wait for the CPU.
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
#include "funcapi.h"
#include "storage/temppolicy.h"
#include "test_tempfile.h"
#include "utils/builtins.h"

#define FRAME_SIZE		32768
#define MEGABYTE		(1024 * 1024)

/* Nanoseconds for each byte */
#define QUERY_COST		6.0
#define WRITE_COST		0.4

#define DIRTY_LIMIT		(16 * MEGABYTE)
#define DIRTY_RELIEF	(2 * MEGABYTE)

static const char *const method_names[] = {"none", "lz4", "zstd"};
static const double method_costs[] = {0.1, 1.0, 3.0};
static const double method_ratios[] = {1.0, 0.4, 0.2};

typedef struct SimulatedMachine
{
	pg_prng_state prng;
	double		dirty;			/* bytes waiting for the disk */
	double		clock;
} SimulatedMachine;

static SimulatedMachine machine;
static TempLoad load;
static TempMethodYield yields[NUM_TEMP_METHODS];

static double
measure(double time)
{
	if (pg_prng_double(&machine.prng) < 0.005)
		return time + 10e6;
	return time * (0.9 + 0.2 * pg_prng_double(&machine.prng));
}

/*
 * Produce and write one frame, and return the time stalled.  "bandwidth" is
 * in bytes a nanosecond.
 */
static double
run_frame(SimulatedMachine *m, TempCompression with, double bandwidth)
{
	double		stored = FRAME_SIZE * method_ratios[with];
	double		busy = FRAME_SIZE * (QUERY_COST + method_costs[with]) + stored * WRITE_COST;
	double		stall = 0;

	m->dirty = Max(m->dirty - busy * bandwidth, 0) + stored;
	if (m->dirty > DIRTY_LIMIT)
	{
		stall = DIRTY_RELIEF / bandwidth;
		m->dirty -= DIRTY_RELIEF;
	}
	m->clock += busy + stall;

	return stall;
}

/*
 * simulation_reset()
 */
PG_FUNCTION_INFO_V1(simulation_reset);
Datum
simulation_reset(PG_FUNCTION_ARGS)
{
	memset(&machine, 0, sizeof(machine));
	memset(&load, 0, sizeof(load));
	memset(yields, 0, sizeof(yields));
	pg_prng_seed(&machine.prng, 1);

	PG_RETURN_VOID();
}

/*
 * simulate(megabytes int4, mb_per_second float8, hiccup_ms float8,
 *			limit_used float8, lz4 bool, zstd bool,
 *			OUT method text, OUT share float8, OUT slowdown float8)
 *
 * Carry on for a while.  Returns the method used most, for what share of the
 * frames, and the time taken relative to the best fixed method.
 */
PG_FUNCTION_INFO_V1(simulate);
Datum
simulate(PG_FUNCTION_ARGS)
{
	int			nframes = PG_GETARG_INT32(0) * (MEGABYTE / FRAME_SIZE);
	double		bandwidth = PG_GETARG_FLOAT8(1) / 1000;
	double		hiccup = PG_GETARG_FLOAT8(2) * 1e6;
	int			methods = (PG_GETARG_BOOL(4) ? TEMP_METHOD_BIT(TEMP_COMPRESSION_LZ4) : 0) |
		(PG_GETARG_BOOL(5) ? TEMP_METHOD_BIT(TEMP_COMPRESSION_ZSTD) : 0);
	int			counts[NUM_TEMP_METHODS] = {0};
	int			most = 0;
	double		best = 0;
	TupleDesc	desc;
	Datum		values[3];
	bool		nulls[3] = {0};

	machine.clock = 0;
	for (int fixed = 0; fixed < NUM_TEMP_METHODS; fixed++)
	{
		SimulatedMachine copy = machine;

		if (fixed != TEMP_COMPRESSION_NONE && !(methods & TEMP_METHOD_BIT(fixed)))
			continue;
		for (int i = 0; i < nframes; i++)
			run_frame(&copy, fixed, bandwidth);
		best = fixed == 0 ? copy.clock : Min(best, copy.clock);
	}

	for (int i = 0; i < nframes; i++)
	{
		TempCompression method;
		size_t		stored;

		method = temppolicy_choose(&load, yields, methods, PG_GETARG_FLOAT8(3));
		stored = FRAME_SIZE * method_ratios[method];
		temppolicy_note_frame(yields, method, FRAME_SIZE, stored,
							  measure(FRAME_SIZE * method_costs[method]));
		temppolicy_note_write(&load, stored, measure(stored * WRITE_COST));
		temppolicy_note_transfer(&load, stored,
								 run_frame(&machine, method, bandwidth) +
								 (i == 0 ? hiccup : 0));
		if (++counts[method] > counts[most])
			most = method;
	}

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	values[0] = CStringGetTextDatum(method_names[most]);
	values[1] = Float8GetDatum((double) counts[most] / nframes);
	values[2] = Float8GetDatum(machine.clock / best);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}
