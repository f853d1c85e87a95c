/*-------------------------------------------------------------------------
 *
 * test_planes.c
 *	  Tests of byte planes.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_planes.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/tempcompress_internal.h"
#include "storage/tempcompress_planes.h"
#include "test_tempfile.h"

#define MAX_COUNT	1024

/* Kinds of plane, and the most bits that each should take for a byte. */
static const int plane_bits[] = {0, 1, 3, 4, 7, 4, 3, 2, 2, 8};

static void
random_plane(pg_prng_state *prng, int kind, uint8 *plane, int count)
{
	uint8		base = pg_prng_uint64_range(prng, 0, 127);
	uint8		value = base;

	for (int i = 0; i < count; i++)
	{
		uint32		r = pg_prng_uint32(prng);

		if (kind <= 4)
			value = base + r % (1 << plane_bits[kind]);
		else if (kind == 5)
			value = "0123456789abcdef"[r % 16];
		else if (kind == 6)
			value = r % 8 - 4;
		else if (kind == 7)
			value += r % 4;
		else if (kind == 8)
			value = i % 10 == 0 ? r : value;
		else
			value = r;
		plane[i] = value;
	}
	for (int i = count; i % PLANE_BLOCK != 0; i++)
		plane[i] = value;
}

static void
check_packing(pg_prng_state *prng, int kind)
{
	int			count = pg_prng_uint64_range(prng, 1, MAX_COUNT);
	uint8		buffer[1 + MAX_COUNT] = {0};
	uint8	   *plane = buffer + 1;
	uint8		original[MAX_COUNT];
	uint8		packed[1 + MAX_COUNT + TEMPCOMPRESS_PLANES_SLACK] = {0};
	uint8	   *end;

	random_plane(prng, kind, plane, count);
	memcpy(original, plane, count);

	end = tempcompress_planes_pack(plane, count, packed);
	EXPECT(end - packed <= count + 1);
	EXPECT(end - packed <= count * plane_bits[kind] / 8 + 24);

	memset(plane, 0, MAX_COUNT);
	EXPECT(tempcompress_planes_unpack(packed, end - 1, plane, count) == NULL);
	EXPECT(tempcompress_planes_unpack(packed, end, plane, count) == end);
	EXPECT(memcmp(plane, original, count) == 0);
}

/*
 * Split and join at some width.  Buffers are of exactly the promised size, so
 * that an overrun upsets the memory context checks.
 */
static void
check_splitting(pg_prng_state *prng, const char *data, size_t len,
				const TempCompressRows *rows)
{
	int			width = pg_prng_uint64_range(prng, TEMPCOMPRESS_PLANES_MIN_WIDTH,
											 rows->max_width);
	char	   *planes = palloc0(TEMPCOMPRESS_PLANES_BOUND(len));
	char	   *rest = palloc(len);
	char	   *result = palloc(len);
	size_t		rest_len;
	size_t		planes_len;

	planes_len = tempcompress_planes_split(data, len, rows, width, planes, rest, &rest_len);
	EXPECT(planes_len + TEMPCOMPRESS_PLANES_SLACK <= TEMPCOMPRESS_PLANES_BOUND(len));
	EXPECT(tempcompress_planes_join(planes, planes_len, rest, rest_len,
									result, len) == (ssize_t) len);
	EXPECT(memcmp(result, data, len) == 0);
	EXPECT(tempcompress_planes_join(planes, planes_len, rest, rest_len,
									result, len - 1) == -1);

	/* Changed planes can mean anything, but must do no harm. */
	for (int i = 0; i < 20; i++)
	{
		size_t		pos = random_length(prng, planes_len - 1);
		char		saved = planes[pos];

		planes[pos] ^= 1 + random_length(prng, 254);
		EXPECT(tempcompress_planes_join(planes, planes_len, rest, rest_len,
										result, len) <= (ssize_t) len);
		planes[pos] = saved;
	}

	pfree(planes);
	pfree(rest);
	pfree(result);
}

static void
check_frames(pg_prng_state *prng, TempCompression method,
			 const char *data, size_t len)
{
	TempCompressFrameId id = {0};
	char	   *frame = palloc(TEMPCOMPRESS_BOUND(len));
	char	   *result = palloc(len);
	int			widths[TEMPCOMPRESS_PLANES_MAX_SUGGESTIONS];
	int			nwidths;
	TempCompressRows rows;
	size_t		stored;

	EXPECT(tempcompress_planes_find_rows(data, len, &rows));
	nwidths = tempcompress_planes_suggest_widths(data, &rows, widths);
	stored = tempcompress_frame_split(method, data, len, &rows,
									  widths[pg_prng_uint64_range(prng, 0, nwidths - 1)],
									  pg_prng_bool(prng), frame);
	EXPECT(stored > 0 && stored < TEMPCOMPRESS_RAW_HEADER + len);
	tempcompress_frame_seal(frame, id);
	EXPECT(tempcompress_frame_decode(frame, stored, id, result, len) == NULL);
	EXPECT(memcmp(result, data, len) == 0);

	pfree(frame);
	pfree(result);
}

/*
 * test_planes(seed int8)
 */
PG_FUNCTION_INFO_V1(test_planes);
Datum
test_planes(PG_FUNCTION_ARGS)
{
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	for (int i = 0; i < 10000; i++)
		check_packing(&prng, i % lengthof(plane_bits));

	for (int i = 0; i < 500; i++)
	{
		int			lead = pg_prng_bool(&prng) ? sizeof(uint32) : 0;
		int			row_len = TEMPCOMPRESS_PLANES_MIN_WIDTH + random_length(&prng, 300);
		int			spread = pg_prng_bool(&prng) ? random_length(&prng, 50) : 0;
		size_t		len = 1000 + 24 * (row_len + spread) + random_length(&prng, 30000);
		char	   *data = palloc(len);
		TempCompressRows rows;

		CHECK_FOR_INTERRUPTS();

		random_rows(&prng, data, len, lead, row_len, spread);
		EXPECT(tempcompress_planes_find_rows(data, len, &rows));
		check_splitting(&prng, data, len, &rows);

		if (tempcompress_method_supported(TEMP_COMPRESSION_LZ4))
			check_frames(&prng, TEMP_COMPRESSION_LZ4, data, len);
		if (tempcompress_method_supported(TEMP_COMPRESSION_ZSTD))
			check_frames(&prng, TEMP_COMPRESSION_ZSTD, data, len);

		/* Small integers are full of chains that are not rows. */
		for (size_t pos = 0; pos + sizeof(uint32) <= len; pos += sizeof(uint32))
			*(uint32 *) (data + pos) = 4 * pg_prng_uint64_range(&prng, 3, 9);
		EXPECT(tempcompress_planes_find_rows(data, len, &rows));
		check_splitting(&prng, data, len, &rows);

		memset(data, 0, len);
		EXPECT(!tempcompress_planes_find_rows(data, len, &rows));

		pfree(data);
	}

	PG_RETURN_VOID();
}
