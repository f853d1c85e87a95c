/*-------------------------------------------------------------------------
 *
 * test_tempfile.c
 *	  Helpers for the tests of temporary file compression.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_tempfile.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "executor/instrument.h"
#include "fmgr.h"
#include "port/pg_bitutils.h"
#include "test_tempfile.h"
#include "varatt.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(temp_blocks_written);
Datum
temp_blocks_written(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(pgBufferUsage.temp_blks_written);
}

/*
 * Choose a length from 0 to "max", with every order of magnitude as likely as
 * any other.
 */
size_t
random_length(pg_prng_state *prng, size_t max)
{
	int			bits = pg_prng_uint64_range(prng, 0, pg_ceil_log2_64(max + 1));

	return pg_prng_uint64_range(prng, 0, Min(max, UINT64CONST(1) << bits));
}

/*
 * Make up data that cannot be compressed.
 */
void
random_noise(pg_prng_state *prng, char *data, size_t len)
{
	for (size_t i = 0; i < len; i += sizeof(uint64))
	{
		uint64		word = pg_prng_uint64(prng);

		memcpy(data + i, &word, Min(len - i, sizeof(word)));
	}
}

/*
 * random_bytes(seed int8, length int4) returns bytea
 */
PG_FUNCTION_INFO_V1(random_bytes);
Datum
random_bytes(PG_FUNCTION_ARGS)
{
	size_t		len = PG_GETARG_INT32(1);
	bytea	   *result = palloc(VARHDRSZ + len);
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));
	SET_VARSIZE(result, VARHDRSZ + len);
	random_noise(&prng, VARDATA(result), len);

	PG_RETURN_BYTEA_P(result);
}

/*
 * Make up data: noise, or rows that differ from the one before in few bytes.
 */
void
random_data(pg_prng_state *prng, char *data, size_t len)
{
	size_t		width = len;

	if (pg_prng_uint64_range(prng, 0, 3) > 0)
		width = 1 + random_length(prng, 500 * BLCKSZ / 8192);

	random_noise(prng, data, Min(width, len));
	for (size_t start = width; start < len; start += width)
	{
		size_t		n = Min(width, len - start);

		memcpy(data + start, data + start - width, n);
		for (size_t i = 5; i < n; i += 16)
			data[start + i] = (char) pg_prng_uint32(prng);
	}
}

/*
 * Make up rows of row_len to row_len + spread bytes, with "lead" bytes before
 * the length word.  The data begins and ends partway through one.  Of every
 * eight bytes of a row, one is random, one has four values, and six are zero.
 */
void
random_rows(pg_prng_state *prng, char *data, size_t len,
			int lead, int row_len, int spread)
{
	size_t		start = pg_prng_uint64_range(prng, 0, row_len - 1);

	memset(data, 0, len);
	while (start + row_len + spread <= len)
	{
		uint32		word = row_len - lead + pg_prng_uint64_range(prng, 0, spread);
		size_t		end = start + lead + word;

		for (size_t i = start; i + 4 < end; i += 8)
		{
			data[i] = (char) pg_prng_uint32(prng);
			data[i + 3] = 'a' + pg_prng_uint32(prng) % 4;
		}
		memcpy(data + start + lead, &word, sizeof(word));
		start = end;
	}
}

/*
 * Add up the process's counts of frames and bytes for all methods.
 */
TempCompressCounts
total_counts(void)
{
	TempCompressCounts total = {0};

	for (int method = 0; method < NUM_TEMP_METHODS; method++)
	{
		TempCompressCounts *counts = &pgTempCompressUsage.methods[method];

		total.frames_written += counts->frames_written;
		total.frames_read += counts->frames_read;
		total.taken_back_bytes += counts->taken_back_bytes;
		total.raw_bytes += counts->raw_bytes;
		total.stored_bytes += counts->stored_bytes;
	}

	return total;
}

/*
 * Make a set of shared files.  They are deleted when *segment is detached,
 * which also happens on error.
 */
SharedFileSet *
create_fileset(dsm_segment **segment)
{
	SharedFileSet *fileset;

	*segment = dsm_create(sizeof(SharedFileSet), 0);
	fileset = dsm_segment_address(*segment);
	SharedFileSetInit(fileset, *segment);

	return fileset;
}
