/*-------------------------------------------------------------------------
 *
 * test_frames.c
 *	  Tests of single frames.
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
#include "port/pg_crc32c.h"
#include "storage/tempcompress_internal.h"
#include "test_tempfile.h"

static void
flip_bit(char *frame, size_t bit)
{
	frame[bit / BITS_PER_BYTE] ^= 1 << (bit % BITS_PER_BYTE);
}

/*
 * Check that data survives a round trip, and that a changed frame does not.
 * Returns the length of the frame.
 */
static size_t
check_frame(pg_prng_state *prng, TempCompression method,
			const char *data, size_t len)
{
	TempCompressFrameId id = {pg_prng_uint64(prng), pg_prng_int64p(prng) / 2};
	TempCompressFrameId next_frame = {id.stream, id.pos + 1};
	TempCompressFrameId next_stream = {id.stream + 1, id.pos};
	char	   *frame = palloc(TEMPCOMPRESS_BOUND(len));
	char	   *result = palloc(len);
	size_t		stored = 0;

	if (method != TEMP_COMPRESSION_NONE)
		stored = tempcompress_frame_compress(method, data, len, frame);
	if (stored == 0)
		stored = tempcompress_frame_raw(data, len, frame);
	EXPECT(stored <= TEMPCOMPRESS_RAW_HEADER + len);
	tempcompress_frame_seal(frame, id);

	EXPECT(tempcompress_frame_decode(frame, stored, id, result, len) == NULL);
	EXPECT(memcmp(result, data, len) == 0);

	EXPECT(tempcompress_frame_decode(frame, stored, next_frame, result, len) != NULL);
	EXPECT(tempcompress_frame_decode(frame, stored, next_stream, result, len) != NULL);
	if (len > 0)
	{
		EXPECT(tempcompress_frame_decode(frame, stored - 1, id, result, len) != NULL);
		EXPECT(tempcompress_frame_decode(frame, stored, id, result, len - 1) != NULL);
	}

	/* Flip every bit of the header, and some of the payload. */
	for (size_t bit = 0; bit < stored * BITS_PER_BYTE; bit++)
	{
		flip_bit(frame, bit);
		EXPECT(tempcompress_frame_decode(frame, stored, id, result, len) != NULL);
		flip_bit(frame, bit);

		if (bit >= sizeof(TempCompressHeader) * BITS_PER_BYTE)
			bit += pg_prng_uint64_range(prng, 0, stored);
	}

	pfree(frame);
	pfree(result);

	return stored;
}

/*
 * Check that changes do not tend to cancel each other, by flipping each pair of
 * bits in a frame.  Rows repeat themselves, so damage often does the same to
 * several words.
 */
static void
check_pairs(pg_prng_state *prng)
{
	TempCompressFrameId id = {pg_prng_uint64(prng)};
	char		data[110];
	char		frame[TEMPCOMPRESS_RAW_HEADER + sizeof(data)];

	random_noise(prng, data, sizeof(data));
	tempcompress_frame_raw(data, sizeof(data), frame);
	tempcompress_frame_seal(frame, id);

	for (size_t first = 0; first < sizeof(frame) * BITS_PER_BYTE; first++)
	{
		flip_bit(frame, first);
		for (size_t second = 0; second < first; second++)
		{
			flip_bit(frame, second);
			EXPECT(tempcompress_frame_decode(frame, sizeof(frame), id,
											 data, sizeof(data)) != NULL);
			flip_bit(frame, second);
		}
		flip_bit(frame, first);
	}

	EXPECT(tempcompress_frame_decode(frame, sizeof(frame), id,
									 data, sizeof(data)) == NULL);
}

static void
check_method(pg_prng_state *prng, TempCompression method)
{
	char	   *data = palloc0(COMPRESS_BLCKSZ);

	if (method != TEMP_COMPRESSION_NONE)
		EXPECT(check_frame(prng, method, data, COMPRESS_BLCKSZ) < COMPRESS_BLCKSZ / 10);

	random_noise(prng, data, COMPRESS_BLCKSZ);
	EXPECT(check_frame(prng, method, data, COMPRESS_BLCKSZ) ==
		   TEMPCOMPRESS_RAW_HEADER + COMPRESS_BLCKSZ);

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

	check_pairs(&prng);
	check_method(&prng, TEMP_COMPRESSION_NONE);
#ifdef USE_LZ4
	check_method(&prng, TEMP_COMPRESSION_LZ4);
#endif
#ifdef USE_ZSTD
	check_method(&prng, TEMP_COMPRESSION_ZSTD);
#endif

	/*
	 * Also test the checksum of processors that lack AVX-512.  On Windows,
	 * modules cannot reach the pointer.
	 */
#if defined(USE_AVX512_CRC32C_WITH_RUNTIME_CHECK) && !defined(WIN32)
	if (pg_comp_crc32c == pg_comp_crc32c_avx512)
	{
		pg_comp_crc32c = pg_comp_crc32c_sse42;
		check_pairs(&prng);
		check_method(&prng, TEMP_COMPRESSION_NONE);
		pg_comp_crc32c = pg_comp_crc32c_avx512;
	}
#endif

	PG_RETURN_VOID();
}
