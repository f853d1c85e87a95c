/*-------------------------------------------------------------------------
 *
 * tempcompress.c
 *	  Estimate the compression of temporary files.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  contrib/tempcompress/tempcompress.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "sample.h"
#include "storage/tempcompress_internal.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

PG_MODULE_MAGIC_EXT(
					.name = "tempcompress",
					.version = PG_VERSION
);

PG_FUNCTION_INFO_V1(tempcompress_estimate);

/* We believe the quickest of this many passes over a sample. */
#define TRIAL_PASSES	3

/* What a method made of a sample.  Times are in microseconds. */
typedef struct SampleTrial
{
	size_t		stored_bytes;
	double		encode_time;
	double		decode_time;
} SampleTrial;

/*
 * Return the microseconds since *mark, which is advanced to now.
 */
static double
take_lap(instr_time *mark)
{
	instr_time	before = *mark;
	instr_time	elapsed;

	INSTR_TIME_SET_CURRENT(*mark);
	elapsed = *mark;
	INSTR_TIME_SUBTRACT(elapsed, before);

	/* Even on a coarse clock, the speeds have to be finite. */
	return Max(INSTR_TIME_GET_NANOSEC(elapsed), 1) / 1000.0;
}

/*
 * Encode and decode a sample once, with space for a frame and for its data.
 */
static SampleTrial
try_method(const SpillSample *sample, TempCompression method, char *frame,
		   char *buffer)
{
	SampleTrial trial = {0};
	TempCompressFrameId id = {0};
	TempCompressEncoder *encoder = tempcompress_encoder_create(CurrentMemoryContext, method);
	instr_time	mark;

	INSTR_TIME_SET_CURRENT(mark);

	for (size_t pos = 0; pos < sample->len; pos += COMPRESS_BLCKSZ)
	{
		size_t		len = Min(sample->len - pos, COMPRESS_BLCKSZ);
		size_t		stored_len;
		const char *problem;

		CHECK_FOR_INTERRUPTS();

		stored_len = tempcompress_encode(encoder, sample->data + pos, len, frame);
		if (stored_len == 0)
			stored_len = tempcompress_frame_raw(sample->data + pos, len, frame);
		tempcompress_frame_seal(frame, id);
		trial.encode_time += take_lap(&mark);
		trial.stored_bytes += stored_len;

		problem = tempcompress_frame_decode(frame, stored_len, id, buffer, len);
		trial.decode_time += take_lap(&mark);
		if (problem != NULL)
			elog(ERROR, "could not decode sampled frame: %s", problem);
	}
	pfree(encoder);

	return trial;
}

static SampleTrial
measure_method(const SpillSample *sample, TempCompression method)
{
	char	   *buffer = palloc(COMPRESS_BLCKSZ);
	char	   *frame = palloc(TEMPCOMPRESS_BOUND(COMPRESS_BLCKSZ));
	SampleTrial best = try_method(sample, method, frame, buffer);

	for (int pass = 1; pass < TRIAL_PASSES; pass++)
	{
		SampleTrial trial = try_method(sample, method, frame, buffer);

		best.encode_time = Min(best.encode_time, trial.encode_time);
		best.decode_time = Min(best.decode_time, trial.decode_time);
	}
	pfree(frame);
	pfree(buffer);

	return best;
}

/*
 * Estimate what each method would make of a query's rows.
 */
Datum
tempcompress_estimate(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	char	   *query = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int			hash_batches = PG_GETARG_INT32(1);
	int64		max_rows = PG_NARGS() > 2 ? PG_GETARG_INT64(2) : PG_INT64_MAX;	/* before 1.2 */
	SpillSample sample;

	/*
	 * Even rows that the caller may read can hold bytes that it may not.  A
	 * composite value keeps those of its dropped columns, for one.
	 */
	check_may_compress();

	if (hash_batches < 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("number of hash batches must not be negative"));
	if (max_rows <= 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("maximum number of rows must be greater than zero"));

	InitMaterializedSRF(fcinfo, 0);
	sample_query(&sample, query, hash_batches, max_rows);

	for (int method = 0; method < NUM_TEMP_METHODS; method++)
	{
		Datum		values[6] = {0};
		bool		nulls[6] = {0};

		if (!tempcompress_method_supported(method))
			continue;

		values[0] = CStringGetTextDatum(tempcompress_method_name(method));
		values[1] = Int64GetDatum(sample.total_bytes);

		if (sample.len == 0)
			nulls[2] = nulls[3] = nulls[4] = nulls[5] = true;
		else
		{
			SampleTrial trial = measure_method(&sample, method);
			double		saved = Max((double) sample.len - trial.stored_bytes, 0);

			/* A byte per microsecond is a megabyte per second. */
			values[2] = Float8GetDatum((double) trial.stored_bytes / sample.len);
			values[3] = Float8GetDatum(sample.len / trial.encode_time);
			values[4] = Float8GetDatum(sample.len / trial.decode_time);

			/* Each byte saved would have been both written and read. */
			values[5] = Float8GetDatum(2 * saved /
									   (trial.encode_time + trial.decode_time));
		}

		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	pfree(sample.data);

	return (Datum) 0;
}
