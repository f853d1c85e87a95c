/*-------------------------------------------------------------------------
 *
 * test_tapes.c
 *	  Tests of compressed logical tapes.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_tapes.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "test_tempfile.h"
#include "utils/logtape.h"
#include "utils/memutils.h"

#define MAX_TRANSFER	(3 * COMPRESS_BLCKSZ)
#define TAPE_SIZE		(30 * COMPRESS_BLCKSZ)
#define NUM_TAPES		5
#define NUM_MARKS		4
#define NUM_WORKERS		2

/* A tape, and what it ought to contain. */
typedef struct TapeModel
{
	LogicalTape *tape;
	size_t		size;
	size_t		pos;
	char		data[TAPE_SIZE];
} TapeModel;

static void
model_write(pg_prng_state *prng, TapeModel *model)
{
	size_t		len = random_length(prng, MAX_TRANSFER);

	len = Min(len, TAPE_SIZE - model->size);
	random_data(prng, model->data + model->size, len);
	LogicalTapeWrite(model->tape, model->data + model->size, len);
	model->size += len;
	maybe_take_back();
}

static void
model_read(pg_prng_state *prng, TapeModel *model)
{
	size_t		len = random_length(prng, MAX_TRANSFER);
	size_t		expected = Min(len, model->size - model->pos);
	char	   *buffer = palloc(len);

	CHECK_FOR_INTERRUPTS();
	maybe_take_back();

	EXPECT(LogicalTapeRead(model->tape, buffer, len) == expected);
	EXPECT(memcmp(buffer, model->data + model->pos, expected) == 0);
	model->pos += expected;
	pfree(buffer);
}

/* Move about on a frozen tape. */
static void
model_wander(pg_prng_state *prng, TapeModel *model, int steps)
{
	int64		blocks[NUM_MARKS];
	int			offsets[NUM_MARKS];
	size_t		positions[NUM_MARKS] = {0};

	for (int i = 0; i < NUM_MARKS; i++)
		LogicalTapeTell(model->tape, &blocks[i], &offsets[i]);

	for (int i = 0; i < steps; i++)
	{
		int			mark = pg_prng_uint64_range(prng, 0, NUM_MARKS - 1);
		int			choice = pg_prng_uint64_range(prng, 0, 199);

		if (choice < 150)
			model_read(prng, model);
		else if (choice < 180)
		{
			size_t		len = random_length(prng, MAX_TRANSFER);
			size_t		expected = Min(len, model->pos);

			EXPECT(LogicalTapeBackspace(model->tape, len) == expected);
			model->pos -= expected;
		}
		else if (choice < 189)
		{
			LogicalTapeTell(model->tape, &blocks[mark], &offsets[mark]);
			positions[mark] = model->pos;
		}
		else if (choice < 198)
		{
			LogicalTapeSeek(model->tape, blocks[mark], offsets[mark]);
			model->pos = positions[mark];
		}
		else
		{
			LogicalTapeRewindForRead(model->tape, 0);
			model->pos = 0;
		}
	}
}

/* Rewind a frozen tape, and go straight to a mark in its first block. */
static void
model_return_to_mark(pg_prng_state *prng, TapeModel *model)
{
	char		skipped[BLCKSZ / 2];
	int64		block;
	int			offset;

	LogicalTapeRewindForRead(model->tape, 0);
	EXPECT(LogicalTapeRead(model->tape, skipped, sizeof(skipped)) == sizeof(skipped));
	LogicalTapeTell(model->tape, &block, &offset);
	EXPECT(LogicalTapeRead(model->tape, skipped, sizeof(skipped)) == sizeof(skipped));

	LogicalTapeRewindForRead(model->tape, 0);
	LogicalTapeSeek(model->tape, block, offset);
	model->pos = sizeof(skipped);
	model_read(prng, model);
}

/*
 * test_tapes(seed int8, small_frames bool, preallocate bool)
 *
 * Write several tapes, in random order.  Read them back while writing another
 * one to the recycled blocks, and freeze that.
 */
PG_FUNCTION_INFO_V1(test_tapes);
Datum
test_tapes(PG_FUNCTION_ARGS)
{
	MemoryContext reserved = PG_GETARG_BOOL(1) ? use_up_budget() : NULL;
	LogicalTapeSet *set = LogicalTapeSetCreate(PG_GETARG_BOOL(2), NULL, -1);
	TapeModel  *inputs = palloc0(NUM_TAPES * sizeof(TapeModel));
	TapeModel  *output = palloc0(sizeof(TapeModel));
	int64		encoded = total_counts().frames_written;
	int64		blocks[NUM_TAPES];
	int			offsets[NUM_TAPES];
	size_t		positions[NUM_TAPES];
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	for (int i = 0; i < NUM_TAPES; i++)
		inputs[i].tape = LogicalTapeCreate(set);
	output->tape = LogicalTapeCreate(set);

	/* Tape 0 stays empty. */
	for (int i = 0; i < 50; i++)
	{
		TapeModel  *input = &inputs[pg_prng_uint64_range(&prng, 1, NUM_TAPES - 1)];

		for (int n = random_length(&prng, 30); n > 0; n--)
			model_write(&prng, input);
	}

	for (int i = 0; i < NUM_TAPES; i++)
		LogicalTapeRewindForRead(inputs[i].tape, random_length(&prng, TAPE_SIZE));

	for (int i = 0; i < NUM_TAPES; i++)
	{
		char		byte;

		while (inputs[i].pos < inputs[i].size)
		{
			model_read(&prng, &inputs[pg_prng_uint64_range(&prng, 0, NUM_TAPES - 1)]);
			model_write(&prng, output);
		}
		EXPECT(LogicalTapeRead(inputs[i].tape, &byte, 1) == 0);

		LogicalTapeTell(output->tape, &blocks[i], &offsets[i]);
		positions[i] = output->size;
	}
	for (int i = 0; i < NUM_TAPES; i++)
		LogicalTapeClose(inputs[i].tape);

	LogicalTapeFreeze(output->tape, NULL);
	model_wander(&prng, output, 3000);

	/* Places that were noted while writing are good for reading. */
	for (int i = 0; i < NUM_TAPES; i++)
	{
		LogicalTapeSeek(output->tape, blocks[i], offsets[i]);
		output->pos = positions[i];
		for (int n = 0; n < 5; n++)
			model_read(&prng, output);
	}

	LogicalTapeClose(output->tape);
	LogicalTapeSetClose(set);

	EXPECT(total_counts().frames_written > encoded);

	if (reserved)
		MemoryContextDelete(reserved);

	PG_RETURN_VOID();
}

/*
 * test_alternating_tapes(preallocate bool) returns int8
 *
 * Write a few bytes to each of two tapes in turn.  Returns the mean size of the
 * frames that this fills.
 */
PG_FUNCTION_INFO_V1(test_alternating_tapes);
Datum
test_alternating_tapes(PG_FUNCTION_ARGS)
{
	LogicalTapeSet *set = LogicalTapeSetCreate(PG_GETARG_BOOL(0), NULL, -1);
	LogicalTape *tapes[2] = {LogicalTapeCreate(set), LogicalTapeCreate(set)};
	TempCompressCounts before = total_counts();
	TempCompressCounts after;

	for (int64 i = 0; i < 4 * COMPRESS_BLCKSZ; i++)
		LogicalTapeWrite(tapes[i % 2], &i, sizeof(i));
	after = total_counts();
	LogicalTapeSetClose(set);

	EXPECT(after.frames_written > before.frames_written);
	PG_RETURN_INT64((after.raw_bytes - before.raw_bytes) /
					(after.frames_written - before.frames_written));
}

/*
 * test_merge_memory(ntapes int4, buffer_size int4) returns int8
 *
 * Return the memory that it takes to read from that many tapes at once.  A
 * sort would need tens of gigabytes of input to reach its maximum order.
 */
PG_FUNCTION_INFO_V1(test_merge_memory);
Datum
test_merge_memory(PG_FUNCTION_ARGS)
{
	int			ntapes = PG_GETARG_INT32(0);
	LogicalTape **tapes = palloc(ntapes * sizeof(LogicalTape *));
	char	   *data = palloc0(COMPRESS_BLCKSZ);
	Size		before = MemoryContextMemAllocated(CurrentMemoryContext, true);
	LogicalTapeSet *set = LogicalTapeSetCreate(false, NULL, -1);
	Size		after;

	for (int i = 0; i < ntapes; i++)
	{
		tapes[i] = LogicalTapeCreate(set);
		LogicalTapeWrite(tapes[i], data, COMPRESS_BLCKSZ);
	}
	for (int i = 0; i < ntapes; i++)
	{
		LogicalTapeRewindForRead(tapes[i], PG_GETARG_INT32(1));
		EXPECT(LogicalTapeRead(tapes[i], data, 1) == 1);
	}

	after = MemoryContextMemAllocated(CurrentMemoryContext, true);
	LogicalTapeSetClose(set);

	PG_RETURN_INT64(after - before);
}

/*
 * test_tape_size(size int4, small_frames bool, frozen bool)
 *
 * Write a tape of exactly that many incompressible bytes, and read it back.
 */
PG_FUNCTION_INFO_V1(test_tape_size);
Datum
test_tape_size(PG_FUNCTION_ARGS)
{
	size_t		size = PG_GETARG_INT32(0);
	MemoryContext reserved = PG_GETARG_BOOL(1) ? use_up_budget() : NULL;
	LogicalTapeSet *set = LogicalTapeSetCreate(true, NULL, -1);
	LogicalTape *tape = LogicalTapeCreate(set);
	char	   *data = palloc(size);
	char	   *buffer = palloc(size + 1);
	pg_prng_state prng;

	pg_prng_seed(&prng, size);
	random_noise(&prng, data, size);
	LogicalTapeWrite(tape, data, size);

	if (PG_GETARG_BOOL(2))
	{
		LogicalTapeFreeze(tape, NULL);
		EXPECT(LogicalTapeRead(tape, buffer, size + 1) == size);
		EXPECT(LogicalTapeBackspace(tape, size + 1) == size);
	}
	else
		LogicalTapeRewindForRead(tape, BLCKSZ);

	EXPECT(LogicalTapeRead(tape, buffer, size) == size);
	EXPECT(memcmp(buffer, data, size) == 0);
	EXPECT(LogicalTapeRead(tape, buffer, 1) == 0);

	LogicalTapeClose(tape);
	LogicalTapeSetClose(set);

	if (reserved)
		MemoryContextDelete(reserved);

	PG_RETURN_VOID();
}

/*
 * test_worker_tapes(seed int8, empty bool)
 *
 * Play the workers of a parallel sort, and then its leader.  The frames are
 * short, so that each block has several.  If the tapes are empty, the files
 * hold nothing but their directories.
 */
PG_FUNCTION_INFO_V1(test_worker_tapes);
Datum
test_worker_tapes(PG_FUNCTION_ARGS)
{
	bool		empty = PG_GETARG_BOOL(1);
	MemoryContext reserved = use_up_budget();
	TapeModel  *models = palloc(NUM_WORKERS * sizeof(TapeModel));
	TapeShare	shares[NUM_WORKERS];
	dsm_segment *segment;
	SharedFileSet *fileset = create_fileset(&segment);
	LogicalTapeSet *set;
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	for (int worker = 0; worker < NUM_WORKERS; worker++)
	{
		TapeModel  *model = &models[worker];
		LogicalTape *other;

		set = LogicalTapeSetCreate(false, fileset, worker);
		other = LogicalTapeCreate(set);
		model->tape = LogicalTapeCreate(set);
		model->size = model->pos = 0;

		/* With no memory to spare, a pause ends a frame. */
		while (!empty && model->size < 2 * BLCKSZ)
		{
			size_t		len = pg_prng_uint64_range(&prng, 1, BLCKSZ / 2);

			random_data(&prng, model->data + model->size, len);
			LogicalTapeWrite(model->tape, model->data + model->size, len);
			LogicalTapeWrite(other, model->data, 1);
			tempcompress_writers_pause(LogicalTapeSetGetSpill(set), false);
			model->size += len;
		}

		LogicalTapeFreeze(model->tape, &shares[worker]);
		if (worker == 0 && !empty)
		{
			model_wander(&prng, model, 100);
			for (int i = 0; i < 5; i++)
				model_return_to_mark(&prng, model);
		}
		LogicalTapeSetClose(set);
	}

	set = LogicalTapeSetCreate(false, fileset, -1);
	for (int worker = 0; worker < NUM_WORKERS; worker++)
		models[worker].tape = LogicalTapeImport(set, worker, &shares[worker]);

	for (int worker = 0; worker < NUM_WORKERS; worker++)
	{
		TapeModel  *model = &models[worker];

		LogicalTapeRewindForRead(model->tape, TAPE_SIZE);
		model->pos = 0;
		while (model->pos < model->size)
			model_read(&prng, model);
	}
	LogicalTapeSetClose(set);
	dsm_detach(segment);
	MemoryContextDelete(reserved);

	PG_RETURN_VOID();
}
