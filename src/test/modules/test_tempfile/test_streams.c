/*-------------------------------------------------------------------------
 *
 * test_streams.c
 *	  Tests of streams and of their budget, with no files.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_streams.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "storage/tempcompress_internal.h"
#include "test_tempfile.h"
#include "utils/memutils.h"

/* A stream that is stored in memory */
typedef struct MemoryStream
{
	TempCompressStream stream;	/* must be first */
	StringInfoData stored;
	int64		nreads;
} MemoryStream;

static size_t
memory_read(TempCompressStream *stream, char *dst, size_t len, int64 offset)
{
	MemoryStream *ms = (MemoryStream *) stream;

	EXPECT(offset + (int64) len <= ms->stored.len);
	memcpy(dst, ms->stored.data + offset, len);
	ms->nreads++;

	return len;
}

static void
memory_write(TempCompressStream *stream, const char *src, size_t len, int64 offset)
{
	MemoryStream *ms = (MemoryStream *) stream;

	EXPECT(offset == ms->stored.len);
	appendBinaryStringInfo(&ms->stored, src, len);
}

static const char *
memory_locate(TempCompressStream *stream, int64 *offset)
{
	return "memory";
}

static MemoryStream *
create_stream(TempCompressSpill *spill)
{
	static const TempCompressStorage storage = {
		.read = memory_read,
		.write = memory_write,
		.locate = memory_locate,
	};
	MemoryContext old = MemoryContextSwitchTo(spill->context);
	MemoryStream *ms = palloc0_object(MemoryStream);

	initStringInfo(&ms->stored);
	tempcompress_stream_init(&ms->stream, spill, &storage, TEMP_COMPRESSION_NONE);
	MemoryContextSwitchTo(old);

	return ms;
}

/* Add a stream that has a write buffer, and return the size of that. */
static uint32
add_writer(TempCompressSpill *spill)
{
	TempCompressStream *stream = &create_stream(spill)->stream;

	tempcompress_stream_write(stream, "x", 1);

	return stream->tail.size;
}

/*
 * Make everyone else use small frames, until the result is deleted.
 */
MemoryContext
use_up_budget(void)
{
	TempCompressSpill *spill = tempcompress_spill_create(CurrentMemoryContext);

	while (add_writer(spill) > BLCKSZ)
		;

	return spill->context;
}

/*
 * test_budget(fail bool)
 *
 * Use up the budget, and give it back by deleting a context or by failing.
 */
PG_FUNCTION_INFO_V1(test_budget);
Datum
test_budget(PG_FUNCTION_ARGS)
{
	TempCompressSpill *first = tempcompress_spill_create(CurrentMemoryContext);
	TempCompressSpill *second = tempcompress_spill_create(CurrentMemoryContext);
	TempCompressStream *reader = &create_stream(second)->stream;
	MemoryContext rest;
	char		data[BLCKSZ] = {0};

	tempcompress_stream_write(reader, data, sizeof(data));
	tempcompress_stream_flush(reader);
	EXPECT(tempcompress_stream_seek(reader, 0));
	EXPECT(tempcompress_stream_read(reader, data, 1) == 1);

	EXPECT(add_writer(first) == COMPRESS_BLCKSZ);
	rest = use_up_budget();
	EXPECT(add_writer(second) == BLCKSZ);

	/* What one writer gives back is enough for one other. */
	MemoryContextDelete(first->context);
	EXPECT(add_writer(second) == COMPRESS_BLCKSZ);
	EXPECT(add_writer(second) == BLCKSZ);

	tempcompress_spill_allow_memory(second, COMPRESS_BLCKSZ);
	EXPECT(add_writer(second) == COMPRESS_BLCKSZ);

	if (PG_GETARG_BOOL(0))
		elog(ERROR, "failing as requested");
	MemoryContextDelete(second->context);
	MemoryContextDelete(rest);

	PG_RETURN_VOID();
}

/*
 * test_marks(seed int8)
 *
 * Seek in a stream that has too many frames for each to keep its mark.
 */
PG_FUNCTION_INFO_V1(test_marks);
Datum
test_marks(PG_FUNCTION_ARGS)
{
	const int	nframes = 50000;
	const int	nseeks = 1000;
	TempCompressSpill *spill = tempcompress_spill_create(CurrentMemoryContext);
	MemoryStream *ms = create_stream(spill);
	TempCompressStream *stream = &ms->stream;
	int64		frame[COMPRESS_BLCKSZ / 128 / sizeof(int64)] = {0};
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	stream->frame_size = sizeof(frame);
	for (frame[0] = 0; frame[0] < nframes; frame[0]++)
		tempcompress_stream_write(stream, frame, sizeof(frame));
	EXPECT(spill->nmarks > 0 && spill->nmarks < nframes / 3);

	for (int i = 0; i < nseeks; i++)
	{
		int64		n = pg_prng_uint64_range(&prng, 0, nframes - 1);

		EXPECT(tempcompress_stream_seek(stream, n * sizeof(frame)));
		EXPECT(tempcompress_stream_read(stream, frame, sizeof(frame)) == sizeof(frame));
		EXPECT(frame[0] == n);
	}

	/* The marks that are left must be spread over the whole stream. */
	EXPECT(ms->nreads < nseeks * 128);

	tempcompress_stream_close(stream);
	tempcompress_spill_unpin(spill);

	PG_RETURN_VOID();
}
