/*-------------------------------------------------------------------------
 *
 * test_encoder.c
 *	  Tests of the choice of encoding.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_encoder.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "fmgr.h"
#include "storage/tempcompress_internal.h"
#include "test_tempfile.h"
#include "utils/memutils.h"

#define FRAME_SIZE	32768

typedef enum DataKind
{
	DATA_ROWS,					/* planes win */
	DATA_REPEATS,				/* the codec alone wins, beyond the header */
	DATA_DIGITS,				/* planes need no codec */
	DATA_SAME_DIGITS,			/* they are as large, but the codec alone wins */
	DATA_NOISE,					/* nothing helps */
} DataKind;

static void
make_data(pg_prng_state *prng, DataKind kind, char *data)
{
	const uint32 row_len = 128;
	char		values[4][128];

	if (kind == DATA_ROWS)
	{
		random_rows(prng, data, FRAME_SIZE, 0, row_len, 0);
		return;
	}

	random_noise(prng, data, FRAME_SIZE);
	if (kind == DATA_NOISE)
		return;

	for (int i = 0; kind != DATA_REPEATS && i < FRAME_SIZE; i++)
		data[i] = '0' + (data[i] & 7);

	memcpy(values, data, sizeof(values));
	for (int pos = 0; pos < FRAME_SIZE; pos += row_len)
	{
		if (kind != DATA_DIGITS)
			memcpy(data + pos, values[pg_prng_uint32(prng) % 4], row_len);
		memcpy(data + pos, &row_len, sizeof(row_len));
	}
}

/*
 * Encode some frames, and return their size relative to that of frames made
 * with the codec alone.
 */
static double
encode_frames(pg_prng_state *prng, TempCompressSpill *spill, TempCompression method,
			  DataKind kind, int nframes, int *nskipped)
{
	char	   *data = palloc(FRAME_SIZE);
	char	   *frame = palloc(TEMPCOMPRESS_BOUND(FRAME_SIZE));
	char	   *result = palloc(FRAME_SIZE);
	TempCompressFrameId id = {0};
	double		total = 0;
	double		plain_total = 0;

	*nskipped = 0;
	for (int i = 0; i < nframes; i++)
	{
		size_t		stored;

		make_data(prng, kind, data);

		/* If it does not try, it leaves the space for the frame alone. */
		memset(frame, 0, sizeof(TempCompressHeader));
		stored = tempcompress_encode(spill->encoder, data, FRAME_SIZE, frame);
		*nskipped += pg_memory_is_all_zeros(frame, sizeof(TempCompressHeader));
		if (stored > 0)
		{
			tempcompress_frame_seal(frame, id);
			EXPECT(tempcompress_frame_decode(frame, stored, id, result, FRAME_SIZE) == NULL);
			EXPECT(memcmp(result, data, FRAME_SIZE) == 0);
		}
		total += stored > 0 ? stored : FRAME_SIZE;

		stored = tempcompress_frame_compress(method, data, FRAME_SIZE, frame);
		plain_total += stored > 0 ? stored : FRAME_SIZE;
	}

	pfree(frame);
	pfree(data);
	pfree(result);

	return total / plain_total;
}

static void
check_encoder(pg_prng_state *prng, TempCompression method)
{
	TempCompressSpill *spill = tempcompress_spill_create(CurrentMemoryContext, method);
	int			nskipped;

	EXPECT(encode_frames(prng, spill, method, DATA_ROWS, 50, &nskipped) < 0.8);
	EXPECT(nskipped == 0);

	/* When the data changes, it soon does no worse than the codec alone. */
	encode_frames(prng, spill, method, DATA_REPEATS, 5, &nskipped);
	EXPECT(encode_frames(prng, spill, method, DATA_REPEATS, 50, &nskipped) < 1.02);

	/* So it does when the change makes no difference to the planes. */
	tempcompress_spill_relearn(spill);
	encode_frames(prng, spill, method, DATA_DIGITS, 5, &nskipped);
	encode_frames(prng, spill, method, DATA_SAME_DIGITS, 16, &nskipped);
	EXPECT(encode_frames(prng, spill, method, DATA_SAME_DIGITS, 50, &nskipped) < 1.02);

	/* It mostly stops trying with noise, but notices when that ends. */
	EXPECT(encode_frames(prng, spill, method, DATA_NOISE, 200, &nskipped) == 1);
	EXPECT(nskipped > 170 && nskipped < 195);
	encode_frames(prng, spill, method, DATA_ROWS, 50, &nskipped);
	EXPECT(nskipped <= 16);
	EXPECT(encode_frames(prng, spill, method, DATA_ROWS, 50, &nskipped) < 0.8);

	/* When told that the rows change, it adapts at once. */
	tempcompress_spill_relearn(spill);
	EXPECT(encode_frames(prng, spill, method, DATA_REPEATS, 2, &nskipped) < 1.02);
	tempcompress_spill_relearn(spill);
	EXPECT(encode_frames(prng, spill, method, DATA_ROWS, 2, &nskipped) < 0.8);

	/* Where space comes first, it tries every frame. */
	tempcompress_encoder_set_price(spill->encoder, 0, TEMPCOMPRESS_BEST);
	encode_frames(prng, spill, method, DATA_NOISE, 20, &nskipped);
	EXPECT(nskipped == 0);

	tempcompress_spill_free(spill);
}

/*
 * test_encoder(seed int8)
 */
PG_FUNCTION_INFO_V1(test_encoder);
Datum
test_encoder(PG_FUNCTION_ARGS)
{
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	if (tempcompress_method_supported(TEMP_COMPRESSION_LZ4))
		check_encoder(&prng, TEMP_COMPRESSION_LZ4);
	if (tempcompress_method_supported(TEMP_COMPRESSION_ZSTD))
		check_encoder(&prng, TEMP_COMPRESSION_ZSTD);

	PG_RETURN_VOID();
}
