/*-------------------------------------------------------------------------
 *
 * test_tuplestores.c
 *	  Tests of compressed tuplestores.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_tuplestores.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "test_tempfile.h"
#include "utils/builtins.h"
#include "utils/sharedtuplestore.h"
#include "utils/tuplestore.h"
#include "varatt.h"

#define MAX_TUPLE_SIZE		(3 * COMPRESS_BLCKSZ)
#define NUM_PARTICIPANTS	4

/* A tuplestore that spills, and one that stays in memory to compare it with. */
typedef struct StoreModel
{
	pg_prng_state prng;
	TupleDesc	desc;
	Tuplestorestate *actual;
	Tuplestorestate *expected;
	TupleTableSlot *actual_slot;
	TupleTableSlot *expected_slot;
	int64		ncompared;		/* tuples read back from the file */
} StoreModel;

#define ON_BOTH(model, function, ...) \
	do { \
		function((model)->actual, __VA_ARGS__); \
		function((model)->expected, __VA_ARGS__); \
	} while (0)

/* Choose the length of a tuple.  Most are small, but some span frames. */
static size_t
random_tuple_length(pg_prng_state *prng)
{
	return random_length(prng, pg_prng_uint32(prng) % 8 ? 300 : MAX_TUPLE_SIZE);
}

static void
model_put(StoreModel *model)
{
	size_t		len = random_tuple_length(&model->prng);
	bytea	   *value = palloc(VARHDRSZ + len);
	Datum		datum = PointerGetDatum(value);
	bool		isnull = false;

	SET_VARSIZE(value, VARHDRSZ + len);
	random_data(&model->prng, VARDATA(value), len);
	ON_BOTH(model, tuplestore_putvalues, model->desc, &datum, &isnull);
	pfree(value);
}

static bool
model_get(StoreModel *model, bool forward)
{
	bool		found;
	bool		should_free;
	MinimalTuple actual;
	MinimalTuple expected;

	maybe_take_back();
	found = tuplestore_gettupleslot(model->expected, forward, false,
									model->expected_slot);
	EXPECT(tuplestore_gettupleslot(model->actual, forward, false,
								   model->actual_slot) == found);
	if (!found)
		return false;

	actual = ExecFetchSlotMinimalTuple(model->actual_slot, &should_free);
	expected = ExecFetchSlotMinimalTuple(model->expected_slot, &should_free);
	EXPECT(actual->t_len == expected->t_len);
	EXPECT(memcmp((char *) actual + MINIMAL_TUPLE_DATA_OFFSET,
				  (char *) expected + MINIMAL_TUPLE_DATA_OFFSET,
				  actual->t_len - MINIMAL_TUPLE_DATA_OFFSET) == 0);
	if (!tuplestore_in_memory(model->actual))
		model->ncompared++;

	ExecClearTuple(model->actual_slot);
	ExecClearTuple(model->expected_slot);

	return true;
}

static void
model_step(StoreModel *model, int npointers, bool backward)
{
	pg_prng_state *prng = &model->prng;
	int			choice = pg_prng_uint64_range(prng, 0, 99);
	int			count = random_length(prng, 100);
	int			pointer = pg_prng_uint64_range(prng, 0, npointers - 1);
	int			other = pg_prng_uint64_range(prng, 0, npointers - 1);
	bool		forward = !backward || pg_prng_uint32(prng) % 3 > 0;

	if (choice < 15)
	{
		while (count-- > 0)
			model_put(model);
	}
	else if (choice < 55)
	{
		while (count-- > 0)
			model_get(model, forward);
	}
	else if (choice < 65)
		EXPECT(tuplestore_skiptuples(model->actual, 10 * count, forward) ==
			   tuplestore_skiptuples(model->expected, 10 * count, forward));
	else if (choice < 93)
		ON_BOTH(model, tuplestore_select_read_pointer, pointer);
	else if (choice < 97)
		ON_BOTH(model, tuplestore_copy_read_pointer, pointer, other);
	else
	{
		tuplestore_rescan(model->actual);
		tuplestore_rescan(model->expected);
	}

	EXPECT(tuplestore_ateof(model->actual) == tuplestore_ateof(model->expected));
}

/*
 * test_tuplestore(seed int8, npointers int4, backward bool, small_frames bool)
 * returns int8
 *
 * Compare a tuplestore with the model while it grows, and again after it has
 * been cleared.  Returns the number of tuples that were read from disk.
 */
PG_FUNCTION_INFO_V1(test_tuplestore);
Datum
test_tuplestore(PG_FUNCTION_ARGS)
{
	int			npointers = PG_GETARG_INT32(1);
	bool		backward = PG_GETARG_BOOL(2);
	MemoryContext reserved = PG_GETARG_BOOL(3) ? use_up_budget() : NULL;
	int			eflags = EXEC_FLAG_REWIND | (backward ? EXEC_FLAG_BACKWARD : 0);
	StoreModel	model = {0};

	pg_prng_seed(&model.prng, PG_GETARG_INT64(0));
	model.desc = TypeGetTupleDesc(BYTEAOID, list_make1(makeString("value")));
	model.actual = tuplestore_begin_heap(backward, false, 64);
	model.expected = tuplestore_begin_heap(backward, false, 1024 * 1024);
	model.actual_slot = MakeSingleTupleTableSlot(model.desc, &TTSOpsMinimalTuple);
	model.expected_slot = MakeSingleTupleTableSlot(model.desc, &TTSOpsMinimalTuple);

	for (int i = 1; i < npointers; i++)
		ON_BOTH(&model, tuplestore_alloc_read_pointer, eflags);

	for (int round = 0; round < 2; round++)
	{
		for (int i = 0; i < 1000; i++)
		{
			CHECK_FOR_INTERRUPTS();
			model_step(&model, npointers, backward);
		}

		/* Finish with all of it, in order. */
		tuplestore_rescan(model.actual);
		tuplestore_rescan(model.expected);
		while (model_get(&model, true))
			;

		EXPECT(tuplestore_in_memory(model.expected));
		tuplestore_clear(model.actual);
		tuplestore_clear(model.expected);
	}

	ExecDropSingleTupleTableSlot(model.actual_slot);
	ExecDropSingleTupleTableSlot(model.expected_slot);
	tuplestore_end(model.actual);
	tuplestore_end(model.expected);

	if (reserved)
		MemoryContextDelete(reserved);

	PG_RETURN_INT64(model.ncompared);
}

/*
 * Let the participants take turns to read, and check that between them they
 * get each tuple once.  A tuple's meta-data is its index in "tuples".
 */
static void
scan_shared(pg_prng_state *prng, SharedTuplestoreAccessor **accessors,
			MinimalTuple *tuples, int ntuples)
{
	bool	   *seen = palloc0(ntuples * sizeof(bool));
	bool		done[NUM_PARTICIPANTS] = {0};
	int			nseen = 0;
	int			ndone = 0;

	sts_reinitialize(accessors[0]);
	for (int i = 0; i < NUM_PARTICIPANTS; i++)
		sts_begin_parallel_scan(accessors[i]);

	while (ndone < NUM_PARTICIPANTS)
	{
		int			reader = pg_prng_uint64_range(prng, 0, NUM_PARTICIPANTS - 1);
		MinimalTuple tuple;
		int			n;

		CHECK_FOR_INTERRUPTS();

		if (done[reader])
			continue;

		tuple = sts_parallel_scan_next(accessors[reader], &n);
		if (tuple == NULL)
		{
			sts_end_parallel_scan(accessors[reader]);
			done[reader] = true;
			ndone++;
			continue;
		}

		EXPECT(n >= 0 && n < ntuples && !seen[n]);
		EXPECT(tuple->t_len == tuples[n]->t_len);
		EXPECT(memcmp(tuple, tuples[n], tuple->t_len) == 0);
		seen[n] = true;
		nseen++;
	}

	EXPECT(nseen == ntuples);
	pfree(seen);
}

/*
 * test_shared_tuplestore(seed int8, ntuples int4, length int4)
 *
 * Play all the participants of a shared tuplestore.  The tuples have the given
 * length, or random lengths if that is zero.
 */
PG_FUNCTION_INFO_V1(test_shared_tuplestore);
Datum
test_shared_tuplestore(PG_FUNCTION_ARGS)
{
	int			ntuples = PG_GETARG_INT32(1);
	MinimalTuple *tuples = palloc(ntuples * sizeof(MinimalTuple));
	SharedTuplestore *sts = palloc0(sts_estimate(NUM_PARTICIPANTS));
	SharedTuplestoreAccessor *accessors[NUM_PARTICIPANTS];
	dsm_segment *segment;
	SharedFileSet *fileset = create_fileset(&segment);
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	accessors[0] = sts_initialize(sts, NUM_PARTICIPANTS, 0, sizeof(int), 0,
								  fileset, "test");
	for (int i = 1; i < NUM_PARTICIPANTS; i++)
		accessors[i] = sts_attach(sts, i, fileset);
	for (int i = 2; i < NUM_PARTICIPANTS; i++)
		sts_compress(accessors[i], tempcompress_spill_create(CurrentMemoryContext, temp_file_compression));

	/* Participant 0 writes nothing, and 1 does not compress. */
	for (int n = 0; n < ntuples; n++)
	{
		int			writer = pg_prng_uint64_range(&prng, 1, NUM_PARTICIPANTS - 1);
		size_t		len = PG_GETARG_INT32(2);

		if (len == 0)
			len = sizeof(MinimalTupleData) + random_tuple_length(&prng);
		tuples[n] = palloc(len);
		random_data(&prng, (char *) tuples[n], len);
		tuples[n]->t_len = len;
		sts_puttuple(accessors[writer], &n, tuples[n]);
	}
	for (int i = 0; i < NUM_PARTICIPANTS; i++)
		sts_end_write(accessors[i]);

	scan_shared(&prng, accessors, tuples, ntuples);
	scan_shared(&prng, accessors, tuples, ntuples);

	dsm_detach(segment);

	PG_RETURN_VOID();
}

/*
 * test_late_reader(nchunks int4) returns int8
 *
 * Have a second reader join when the first has reached the last chunk but one.
 * Returns the number of reads that its first tuple takes.
 */
PG_FUNCTION_INFO_V1(test_late_reader);
Datum
test_late_reader(PG_FUNCTION_ARGS)
{
	SharedTuplestore *sts = palloc0(sts_estimate(2));
	dsm_segment *segment;
	SharedFileSet *fileset = create_fileset(&segment);
	SharedTuplestoreAccessor *early = sts_initialize(sts, 2, 0, sizeof(int), 0, fileset, "test");
	SharedTuplestoreAccessor *late = sts_attach(sts, 1, fileset);
	MinimalTuple tuple = palloc0(3 * BLCKSZ);
	int			nchunks = PG_GETARG_INT32(0);
	int			n;
	Datum		nreads;

	tuple->t_len = 3 * BLCKSZ;
	sts_compress(early, tempcompress_spill_create(CurrentMemoryContext, TEMP_COMPRESSION_NONE));
	for (n = 0; n < nchunks; n++)
		sts_puttuple(early, &n, tuple);
	sts_end_write(early);

	sts_begin_parallel_scan(early);
	for (int i = 0; i < nchunks - 1; i++)
		EXPECT(sts_parallel_scan_next(early, &n) != NULL && n == i);

	DirectFunctionCall4(fault_attach, CStringGetTextDatum("none"),
						Int64GetDatum(0), Int64GetDatum(0), BoolGetDatum(false));
	sts_begin_parallel_scan(late);
	EXPECT(sts_parallel_scan_next(late, &n) != NULL && n == nchunks - 1);
	nreads = DirectFunctionCall1(fault_detach, 0);

	sts_end_parallel_scan(early);
	sts_end_parallel_scan(late);
	dsm_detach(segment);

	return nreads;
}

/* Have each of the first "npointers" read pointers take a tuple, in turns. */
static void
read_in_turns(Tuplestorestate *store, int npointers, int rounds)
{
	for (int round = 0; round < rounds; round++)
	{
		for (int i = 0; i < npointers; i++)
		{
			tuplestore_select_read_pointer(store, i);
			EXPECT(tuplestore_advance(store, true));
		}
	}
}

/*
 * test_read_pointers(npointers int4,
 *					  OUT decodes float8, OUT grown int8, OUT shrunk int8)
 *
 * Let pointers that are far apart read some frames each, and then let one read
 * on alone.  Returns how often a pointer has to decode a frame that it passes,
 * and the memory that is in use after each of the two phases.
 */
PG_FUNCTION_INFO_V1(test_read_pointers);
Datum
test_read_pointers(PG_FUNCTION_ARGS)
{
	const int	per_frame = 32;
	const int	nframes = 4;
	const int	distance = (nframes + 2) * per_frame + 1;
	int			npointers = PG_GETARG_INT32(0);
	TupleDesc	desc = TypeGetTupleDesc(BYTEAOID, list_make1(makeString("value")));
	bytea	   *value = palloc0(COMPRESS_BLCKSZ / per_frame);
	Datum		datum = PointerGetDatum(value);
	Datum		results[3];
	bool		nulls[3] = {0};
	Size		before = MemoryContextMemAllocated(CurrentMemoryContext, true);
	Tuplestorestate *store = tuplestore_begin_heap(false, false, 64);
	int64		decoded;

	/* Leave room for the tuple's header. */
	SET_VARSIZE(value, COMPRESS_BLCKSZ / per_frame - 10);
	for (int i = 1; i < npointers; i++)
		tuplestore_alloc_read_pointer(store, EXEC_FLAG_REWIND);
	for (int i = 0; i < npointers * distance; i++)
		tuplestore_putvalues(store, desc, &datum, nulls);

	for (int i = 1; i < npointers; i++)
	{
		tuplestore_copy_read_pointer(store, i - 1, i);
		tuplestore_select_read_pointer(store, i);
		EXPECT(tuplestore_skiptuples(store, distance, true));
	}
	read_in_turns(store, npointers, per_frame);

	decoded = total_counts().frames_read;
	read_in_turns(store, npointers, nframes * per_frame);
	decoded = total_counts().frames_read - decoded;
	results[0] = Float8GetDatum((double) decoded / npointers / nframes);
	results[1] = Int64GetDatum(MemoryContextMemAllocated(CurrentMemoryContext, true) - before);

	read_in_turns(store, 1, npointers * per_frame);
	results[2] = Int64GetDatum(MemoryContextMemAllocated(CurrentMemoryContext, true) - before);

	tuplestore_end(store);

	EXPECT(get_call_result_type(fcinfo, NULL, &desc) == TYPEFUNC_COMPOSITE);
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, results, nulls)));
}
