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

#include "fmgr.h"
#include "port/pg_bitutils.h"
#include "storage/tempframe.h"
#include "storage/tempusage.h"
#include "test_tempfile.h"
#include "utils/memutils.h"

PG_MODULE_MAGIC;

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
 * Make up data: noise, or rows that differ from the one before in few bytes.
 */
void
random_data(pg_prng_state *prng, char *data, size_t len)
{
	size_t		width = len;

	if (pg_prng_uint64_range(prng, 0, 3) > 0)
		width = 1 + random_length(prng, 500);

	for (size_t i = 0; i < len; i++)
	{
		if (i < width || i % width % 16 == 5)
			data[i] = (char) pg_prng_uint32(prng);
		else
			data[i] = data[i - width];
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
 * Make everyone else use small frames, until the result is deleted.
 */
MemoryContext
reserve_all_frames(void)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "reserve_all_frames",
												  ALLOCSET_SMALL_SIZES);

	while (tempframe_reserve(context, 1) != NULL)
		;

	return context;
}

int64
count_frames_encoded(void)
{
	int64		count = 0;

	for (int method = 0; method < NUM_TEMP_METHODS; method++)
		count += pgTempUsage[method].frames_written;

	return count;
}

int64
count_frames_decoded(void)
{
	int64		count = 0;

	for (int method = 0; method < NUM_TEMP_METHODS; method++)
		count += pgTempUsage[method].frames_read;

	return count;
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
