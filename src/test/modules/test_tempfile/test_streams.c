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
	TempCompressStream stream;
	TempCompressCursor cursor;
	StringInfoData stored;
	int64		nreads;
} MemoryStream;

static size_t
memory_read(void *owner, char *dst, size_t len, int64 offset)
{
	MemoryStream *ms = owner;

	EXPECT(offset + (int64) len <= ms->stored.len);
	memcpy(dst, ms->stored.data + offset, len);
	ms->nreads++;

	return len;
}

static void
memory_write(void *owner, const char *src, size_t len, int64 offset)
{
	MemoryStream *ms = owner;

	EXPECT(offset == ms->stored.len);
	appendBinaryStringInfo(&ms->stored, src, len);
}

static const char *
memory_locate(void *owner, int64 *offset)
{
	return "memory";
}

static const TempCompressStorage memory_storage = {
	.read = memory_read,
	.write = memory_write,
	.locate = memory_locate,
};

static TempCompressSpill *
create_spill(void)
{
	return tempcompress_spill_create(CurrentMemoryContext, TEMP_COMPRESSION_NONE);
}

static MemoryStream *
create_stream(TempCompressSpill *spill)
{
	MemoryStream *ms = palloc0_object(MemoryStream);

	initStringInfo(&ms->stored);
	tempcompress_writer_create(spill, &ms->stream, &ms->cursor, &memory_storage, ms, BLCKSZ);

	return ms;
}

static TempCompressReader *
create_reader(TempCompressSpill *spill, MemoryStream *ms)
{
	TempCompressReader *reader;

	tempcompress_writer_flush(ms->cursor.writer);
	reader = tempcompress_reader_create(spill->context, &ms->stream, &memory_storage, ms);
	tempcompress_reader_use_cache(reader, spill, BLCKSZ);

	return reader;
}

/* Add a writer, and return the size of its first frame. */
static int64
add_writer(TempCompressSpill *spill)
{
	MemoryStream *ms = create_stream(spill);

	while (ms->stream.end.pos == 0)
		tempcompress_write(&ms->cursor, "x", 1);

	return ms->stream.end.offset;
}

/*
 * Make everyone else use small frames, until the result is deleted.
 */
MemoryContext
use_up_budget(void)
{
	TempCompressSpill *spill = create_spill();

	tempcompress_memory_borrow(spill, tempcompress_memory_room());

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
	TempCompressSpill *first = create_spill();
	TempCompressSpill *second = create_spill();
	MemoryStream *ms = create_stream(second);
	MemoryContext rest;
	char		data[BLCKSZ] = {0};

	tempcompress_write(&ms->cursor, data, sizeof(data));
	EXPECT(tempcompress_read(create_reader(second, ms), 0, data, 1) == 1);

	EXPECT(add_writer(first) == COMPRESS_BLCKSZ);
	rest = use_up_budget();
	EXPECT(add_writer(second) == BLCKSZ);

	/* What one writer gives back is enough for one other. */
	tempcompress_spill_free(first);
	EXPECT(add_writer(second) == COMPRESS_BLCKSZ);
	EXPECT(add_writer(second) == BLCKSZ);

	tempcompress_spill_allow_memory(second, COMPRESS_BLCKSZ);
	EXPECT(add_writer(second) == COMPRESS_BLCKSZ);

	if (PG_GETARG_BOOL(0))
		elog(ERROR, "failing as requested");
	tempcompress_spill_free(second);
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
	TempCompressSpill *spill = create_spill();
	MemoryStream *ms = create_stream(spill);
	TempCompressReader *reader;
	int64		frame[COMPRESS_BLCKSZ / 128 / sizeof(int64)] = {0};
	pg_prng_state prng;

	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	for (frame[0] = 0; frame[0] < nframes; frame[0]++)
		tempcompress_write_frame(ms->cursor.writer, frame, sizeof(frame));
	reader = create_reader(spill, ms);

	/* Finding the last frame takes us past all the others. */
	EXPECT(tempcompress_read(reader, ms->stream.end.pos - 1, frame, 1) == 1);
	EXPECT(MemoryContextMemAllocated(spill->context, true) < nframes * sizeof(TempCompressMark) / 2);

	ms->nreads = 0;
	for (int i = 0; i < nseeks; i++)
	{
		int64		n = pg_prng_uint64_range(&prng, 0, nframes - 1);

		EXPECT(tempcompress_read(reader, n * sizeof(frame), frame, sizeof(frame)) == sizeof(frame));
		EXPECT(frame[0] == n);
	}

	/* The marks that are left must be spread over the whole stream. */
	EXPECT(ms->nreads < nseeks * 128);

	tempcompress_spill_free(spill);

	PG_RETURN_VOID();
}
