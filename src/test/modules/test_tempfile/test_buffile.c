/*-------------------------------------------------------------------------
 *
 * test_buffile.c
 *	  Tests of compressed BufFiles.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_buffile.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <fcntl.h>

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/buffile_compress.h"
#include "test_tempfile.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#define MAX_TRANSFER	(3 * COMPRESS_BLCKSZ)

/* A file, and what it ought to contain. */
typedef struct BufFileModel
{
	pg_prng_state prng;
	BufFile    *file;
	char	   *data;
	int64		size;
	int64		pos;
	size_t		frame_size;		/* if not 0, we cut the frames ourselves */
	bool		shared;
	char		buffer[MAX_TRANSFER];
} BufFileModel;

static TempCompressSpill *
create_spill(void)
{
	return tempcompress_spill_create(CurrentMemoryContext, temp_file_compression);
}

/* Create a file as a tuplestore would. */
static BufFile *
create_file(void)
{
	BufFile    *file = BufFileCreateTemp(false);
	TempCompressSpill *spill = create_spill();

	BufFileCompress(file, spill, BLCKSZ);
	tempcompress_reader_use_cache(BufFileGetCompressed(file)->reader, spill, BLCKSZ);

	return file;
}

static int64
current_position(BufFile *file)
{
	int			fileno;
	off_t		offset;

	BufFileTell(file, &fileno, &offset);
	EXPECT(offset >= 0 && offset < SEGMENT_SIZE);

	return fileno * SEGMENT_SIZE + offset;
}

static void
model_append(BufFileModel *model, int64 final_size)
{
	size_t		len = random_length(&model->prng, MAX_TRANSFER);

	len = Min((int64) len, final_size - model->size);
	random_data(&model->prng, model->data + model->size, len);

	if (model->pos != model->size)
		EXPECT(BufFileSeek(model->file, 0, 0, SEEK_END) == 0);
	if (model->frame_size == 0)
		BufFileWrite(model->file, model->data + model->size, len);
	for (size_t done = 0; model->frame_size > 0 && done < len; done += model->frame_size)
		BufFileWriteFrame(model->file, model->data + model->size + done,
						  Min(len - done, model->frame_size));
	model->pos = model->size += len;
}

/* Cut a few bytes or a few frames off the end, as an apply worker does. */
static void
model_truncate(BufFileModel *model)
{
	size_t		len = random_length(&model->prng, MAX_TRANSFER);

	model->size -= Min((int64) len, model->size);
	model->pos = Min(model->pos, model->size);
	BufFileCutStream(model->file, model->size);
}

static void
model_read(BufFileModel *model)
{
	size_t		len = random_length(&model->prng, MAX_TRANSFER);
	size_t		expected = Min((int64) len, model->size - model->pos);

	EXPECT(BufFileRead(model->file, model->buffer, len) == expected);
	EXPECT(memcmp(model->buffer, model->data + model->pos, expected) == 0);
	model->pos += expected;
}

/* Seek near or far, and sometimes out of bounds. */
static void
model_seek(BufFileModel *model)
{
	int64		distance = random_length(&model->prng, model->size + 1);
	int64		target = model->pos + (pg_prng_bool(&model->prng) ? distance : -distance);
	int64		decoded = total_counts().frames_read;
	int			result;

	switch (pg_prng_uint64_range(&model->prng, 0, 2))
	{
		case 0:
			result = BufFileSeek(model->file, 0, target, SEEK_SET);
			break;
		case 1:
			result = BufFileSeek(model->file, 0, target - model->pos, SEEK_CUR);
			break;
		default:
			result = BufFileSeekBlock(model->file, target / BLCKSZ);
			target = target / BLCKSZ * BLCKSZ;
			break;
	}

	EXPECT(result == (target >= 0 && target <= model->size ? 0 : EOF));
	EXPECT(total_counts().frames_read == decoded);
	if (result == 0)
		model->pos = target;
}

/* Do a thousand random operations, or as many as it takes to fill the file. */
static void
model_run(BufFileModel *model, int64 final_size)
{
	for (int i = 0; i < 1000 || model->size < final_size; i++)
	{
		int			choice = pg_prng_uint64_range(&model->prng, 0, 2);

		CHECK_FOR_INTERRUPTS();
		maybe_take_back();

		if (model->shared && model->size < final_size && pg_prng_double(&model->prng) < 0.07)
			model_truncate(model);

		if (choice == 0 && model->size < final_size)
			model_append(model, final_size);
		else if (choice == 1)
			model_seek(model);
		else
			model_read(model);
		EXPECT(current_position(model->file) == model->pos);
	}

	/* Finish with all of it, in order. */
	EXPECT(BufFileSeek(model->file, 0, 0, SEEK_SET) == 0);
	model->pos = 0;
	while (model->pos < model->size)
		model_read(model);
	EXPECT(BufFileReadMaybeEOF(model->file, model->buffer, 1, true) == 0);
}

static BufFileModel *
model_create(int64 seed, int64 size)
{
	BufFileModel *model = palloc0(sizeof(BufFileModel));

	pg_prng_seed(&model->prng, seed);
	model->data = palloc(size);

	return model;
}

/*
 * test_buffile_private(seed int8, size int8, small_frames bool) returns int8
 *
 * Compare a file with the model while it grows.  Returns its size on disk.
 */
PG_FUNCTION_INFO_V1(test_buffile_private);
Datum
test_buffile_private(PG_FUNCTION_ARGS)
{
	int64		size = PG_GETARG_INT64(1);
	BufFileModel *model = model_create(PG_GETARG_INT64(0), size);
	MemoryContext reserved = PG_GETARG_BOOL(2) ? use_up_budget() : NULL;
	int64		stored;

	model->file = create_file();
	model_run(model, size);
	stored = BufFileSize(model->file);
	BufFileClose(model->file);

	if (reserved)
		MemoryContextDelete(reserved);

	PG_RETURN_INT64(stored);
}

/*
 * test_buffile_shared(seed int8, size int8, frame_size int4) returns int8
 *
 * Likewise for a shared file, which is then reopened and compared again.
 */
PG_FUNCTION_INFO_V1(test_buffile_shared);
Datum
test_buffile_shared(PG_FUNCTION_ARGS)
{
	int64		size = PG_GETARG_INT64(1);
	BufFileModel *model = model_create(PG_GETARG_INT64(0), size);
	dsm_segment *segment;
	FileSet    *fileset = &create_fileset(&segment)->fs;
	TempCompressSpill *spill = create_spill();
	TempCompressIndex index = {0};
	TempCompressStream stream;
	int64		stored;

	model->file = BufFileCreateFileSet(fileset, "test");
	BufFileCompress(model->file, spill, BLCKSZ);
	tempcompress_reader_use_index(BufFileGetCompressed(model->file)->reader, spill, &index);
	model->frame_size = PG_GETARG_INT32(2);
	model->shared = true;
	model_run(model, Max(size - 10, 0));

	/* End with small writes, of which the file may not have taken note. */
	while (model->size < size)
		model_append(model, model->size + 1);

	stream = BufFileFinishStream(model->file);
	if (pg_prng_bool(&model->prng))
		model_run(model, size);
	BufFileClose(model->file);

	model->file = BufFileOpenFileSet(fileset, "test", O_RDONLY, false);
	BufFileSetStream(model->file, stream);
	tempcompress_reader_use_cache(BufFileGetCompressed(model->file)->reader, spill, BLCKSZ);
	model->pos = 0;
	model_run(model, size);
	stored = BufFileSize(model->file);
	BufFileClose(model->file);

	dsm_detach(segment);

	PG_RETURN_INT64(stored);
}

/*
 * test_buffile_large(size int8, compressible bool) returns int8
 *
 * Write and read back a file too large for a model: one record over and over,
 * stamped with its position.  Returns the file's size on disk.
 */
PG_FUNCTION_INFO_V1(test_buffile_large);
Datum
test_buffile_large(PG_FUNCTION_ARGS)
{
	int64		size = PG_GETARG_INT64(0);
	const int	len = 2 * COMPRESS_BLCKSZ + 13;
	char	   *record = palloc0(len);
	char	   *buffer = palloc(len);
	BufFile    *file = create_file();
	int64		pos;
	int64		stored;

	if (!PG_GETARG_BOOL(1))
		random_noise(&pg_global_prng_state, record, len);

	for (pos = 0; pos < size; pos += len)
	{
		CHECK_FOR_INTERRUPTS();
		EXPECT(current_position(file) == pos);
		memcpy(record, &pos, sizeof(pos));
		BufFileWrite(file, record, len);
	}

	/* Read backward, with each kind of seek in turn. */
	for (pos -= len; pos >= 0; pos -= len)
	{
		CHECK_FOR_INTERRUPTS();
		if (pos % 2 == 0)
			EXPECT(BufFileSeek(file, pos / SEGMENT_SIZE, pos % SEGMENT_SIZE,
							   SEEK_SET) == 0);
		else
			EXPECT(BufFileSeek(file, 0, pos - current_position(file),
							   SEEK_CUR) == 0);
		BufFileReadExact(file, buffer, len);
		memcpy(record, &pos, sizeof(pos));
		EXPECT(memcmp(buffer, record, len) == 0);
	}

	stored = BufFileSize(file);
	BufFileClose(file);

	PG_RETURN_INT64(stored);
}

/* Run a statement in a subtransaction, and report its error as a notice. */
#define EXPECT_ERROR(statement) \
	do { \
		MemoryContext context = CurrentMemoryContext; \
		ResourceOwner owner = CurrentResourceOwner; \
		ErrorData  *volatile error = NULL; \
		\
		BeginInternalSubTransaction(NULL); \
		PG_TRY(); \
		{ \
			statement; \
		} \
		PG_CATCH(); \
		{ \
			MemoryContextSwitchTo(context); \
			error = CopyErrorData(); \
			FlushErrorState(); \
		} \
		PG_END_TRY(); \
		RollbackAndReleaseCurrentSubTransaction(); \
		MemoryContextSwitchTo(context); \
		CurrentResourceOwner = owner; \
		EXPECT(error != NULL); \
		elog(NOTICE, "%s", error->message); \
	} while (0)

/*
 * test_buffile_errors()
 *
 * Do what a compressed file does not allow.  temp_file_limit must be zero.
 */
PG_FUNCTION_INFO_V1(test_buffile_errors);
Datum
test_buffile_errors(PG_FUNCTION_ARGS)
{
	BufFile    *file = create_file();
	char	   *data = palloc(2 * COMPRESS_BLCKSZ);

	random_noise(&pg_global_prng_state, data, 2 * COMPRESS_BLCKSZ);
	BufFileWrite(file, data, 10);

	/* These leave the file usable. */
	EXPECT(BufFileSeek(file, 0, 9, SEEK_SET) == 0);
	EXPECT_ERROR(BufFileWrite(file, data, 1));
	EXPECT_ERROR(BufFileReadExact(file, data, 2));
	BufFileWrite(file, data, 1);

	/* A failed write does not. */
	EXPECT_ERROR(BufFileWrite(file, data, 2 * COMPRESS_BLCKSZ));
	EXPECT_ERROR(BufFileWrite(file, data, 1));
	EXPECT_ERROR(BufFileReadMaybeEOF(file, data, 1, true));
	EXPECT(BufFileSeek(file, 0, 0, SEEK_SET) == 0);
	EXPECT_ERROR(BufFileReadExact(file, data, 1));

	BufFileClose(file);

	PG_RETURN_VOID();
}
