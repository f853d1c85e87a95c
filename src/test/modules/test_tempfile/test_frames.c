/*-------------------------------------------------------------------------
 *
 * test_frames.c
 *	  Tests of tempframe.c.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_frames.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "fmgr.h"
#include "storage/tempframe.h"
#include "test_tempfile.h"
#include "utils/memutils.h"

/*
 * Check that data survives a round trip, and that a changed frame does not.
 * Returns the length of the frame.
 */
static size_t
check_frame(pg_prng_state *prng, TempCompression method,
			const char *data, size_t len)
{
	TempFrameId id = {tempframe_new_stream(), pg_prng_int64p(prng) / 2};
	TempFrameId next_frame = {id.stream, id.number + 1};
	TempFrameId next_stream = {tempframe_new_stream(), id.number};
	char	   *frame = palloc(TEMPFRAME_MAX_STORED(len));
	char	   *result = palloc(len);
	const char *encoded;
	size_t		stored;
	size_t		n;

	encoded = tempframe_encode(method, id, data, len, &stored);
	EXPECT(stored <= TEMPFRAME_MAX_STORED(len));
	memcpy(frame, encoded, stored);

	EXPECT(tempframe_decode(id, frame, stored, result, len, &n) == NULL);
	EXPECT(n == len && memcmp(result, data, len) == 0);

	EXPECT(tempframe_decode(next_frame, frame, stored, result, len, &n) != NULL);
	EXPECT(tempframe_decode(next_stream, frame, stored, result, len, &n) != NULL);
	if (len > 0)
	{
		EXPECT(tempframe_decode(id, frame, stored - 1, result, len, &n) != NULL);
		EXPECT(tempframe_decode(id, frame, stored, result, len - 1, &n) != NULL);
	}

	/* Flip every bit of the header, and some of the payload. */
	for (size_t bit = 0; bit < stored * BITS_PER_BYTE; bit++)
	{
		frame[bit / BITS_PER_BYTE] ^= 1 << (bit % BITS_PER_BYTE);
		EXPECT(tempframe_decode(id, frame, stored, result, len, &n) != NULL);
		frame[bit / BITS_PER_BYTE] ^= 1 << (bit % BITS_PER_BYTE);

		if (bit >= sizeof(TempFrameHeader) * BITS_PER_BYTE)
			bit += pg_prng_uint64_range(prng, 0, stored);
	}

	pfree(frame);
	pfree(result);

	return stored;
}

static void
check_method(pg_prng_state *prng, TempCompression method)
{
	char	   *data = palloc0(COMPRESS_BLCKSZ);

	if (method != TEMP_COMPRESSION_NONE)
		EXPECT(check_frame(prng, method, data, COMPRESS_BLCKSZ) < COMPRESS_BLCKSZ / 10);

	for (int i = 0; i < COMPRESS_BLCKSZ; i++)
		data[i] = (char) pg_prng_uint32(prng);
	EXPECT(check_frame(prng, method, data, COMPRESS_BLCKSZ) ==
		   TEMPFRAME_MAX_STORED(COMPRESS_BLCKSZ));

	for (int i = 0; i < 500; i++)
	{
		size_t		len = random_length(prng, COMPRESS_BLCKSZ);

		random_data(prng, data, len);
		check_frame(prng, method, data, len);
	}

	pfree(data);
}

/*
 * test_frames(seed int8)
 */
PG_FUNCTION_INFO_V1(test_frames);
Datum
test_frames(PG_FUNCTION_ARGS)
{
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	check_method(&prng, TEMP_COMPRESSION_NONE);
	if (tempcodec_lookup(TEMP_COMPRESSION_LZ4))
		check_method(&prng, TEMP_COMPRESSION_LZ4);
	if (tempcodec_lookup(TEMP_COMPRESSION_ZSTD))
		check_method(&prng, TEMP_COMPRESSION_ZSTD);

	PG_RETURN_VOID();
}

/*
 * test_frame_reservations(fail bool)
 *
 * Use up the allowance, and give it back by deleting a context or by failing.
 */
PG_FUNCTION_INFO_V1(test_frame_reservations);
Datum
test_frame_reservations(PG_FUNCTION_ARGS)
{
	MemoryContext first = tempframe_reserve(CurrentMemoryContext, 1);
	MemoryContext rest = reserve_all_frames();

	EXPECT(first != NULL);
	EXPECT(tempframe_reserve(rest, 1) == NULL);
	MemoryContextDelete(first);
	EXPECT(tempframe_reserve(rest, 2) == NULL);
	EXPECT(tempframe_reserve(rest, 1) != NULL);

	if (PG_GETARG_BOOL(0))
		elog(ERROR, "failing as requested");
	MemoryContextDelete(rest);

	PG_RETURN_VOID();
}
