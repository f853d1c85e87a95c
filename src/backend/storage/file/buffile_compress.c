/*-------------------------------------------------------------------------
 *
 * buffile_compress.c
 *	  Compressed BufFiles.
 *
 * A BufFile that is only appended to can be compressed.  Its data is then a stream
 * of frames (see storage/tempcompress), and its positions count that data.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/buffile_compress.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/buffile_compress.h"
#include "utils/memutils.h"

/* GUC parameter */
int			temp_file_compression = TEMP_COMPRESSION_NONE;

static size_t
storage_read(void *owner, char *dst, size_t len, int64 offset)
{
	CompressedBufFile *cf = owner;

	if (cf->cursor.writer)
		tempcompress_writer_drain(cf->cursor.writer, offset + len);
	return tempcompress_file_transfer(cf->file, dst, len, offset, false);
}

static void
storage_write(void *owner, const char *src, size_t len, int64 offset)
{
	CompressedBufFile *cf = owner;

	tempcompress_file_transfer(cf->file, unconstify(char *, src), len, offset, true);
}

static const char *
storage_locate(void *owner, int64 *offset)
{
	return tempcompress_file_locate(((CompressedBufFile *) owner)->file, offset);
}

static void
storage_prefetch(void *owner, int64 offset, int64 len)
{
	tempcompress_file_prefetch(((CompressedBufFile *) owner)->file, offset, len);
}

static void
storage_count(void *owner, int64 raw_bytes)
{
	tempcompress_file_count(((CompressedBufFile *) owner)->file, raw_bytes);
}

static const TempCompressStorage storage = {
	.read = storage_read,
	.write = storage_write,
	.locate = storage_locate,
	.prefetch = storage_prefetch,
	.count = storage_count,
};

static bool
shrink(void *owner, TempCompressLevel level)
{
	CompressedBufFile *cf = owner;
	int64		goal = TEMPCOMPRESS_GOAL(cf->stream.end.offset);
	bool		done;

	done = tempcompress_take_back(cf->spill, &cf->stream, level, &goal,
								  cf->cursor.writer, cf->reader, &storage, cf);
	if (cf->stream.gap == 0)
		tempcompress_file_truncate(cf->file, tempcompress_writer_recall(cf->cursor.writer));

	return done;
}

/*
 * Say that a file that has not been used yet holds the given stream.
 */
void
BufFileSetStream(BufFile *file, TempCompressStream stream)
{
	CompressedBufFile *cf = BufFileGetCompressed(file);

	BufFileFreeBuffer(file);
	cf->stream = stream;
	cf->size = stream.end.pos;
	cf->file = tempcompress_file_open(file);
	cf->reader = tempcompress_reader_create(GetMemoryChunkContext(file), &cf->stream, &storage, cf);
	cf->window = tempcompress_reader_window(cf->reader);
}

/*
 * Compress what is written to a new file, which must be done only at its end.
 * "share" is the memory that the caller would have needed otherwise, usually
 * BLCKSZ.  The spill must last for as long as the file is used.
 */
void
BufFileCompress(BufFile *file, TempCompressSpill *spill, Size share)
{
	CompressedBufFile *cf = BufFileGetCompressed(file);

	if (cf->reader == NULL)
		BufFileSetStream(file, cf->stream);
	tempcompress_writer_create(spill, &cf->stream, &cf->cursor, &storage, cf, share);
	cf->spill = spill;
	tempcompress_file_set_spill(cf->file, spill, cf->stream.end.offset + cf->stream.gap);
	tempcompress_file_set_shrinker(cf->file, shrink, cf);
}

size_t
CompressedBufFileRead(CompressedBufFile *cf, void *ptr, size_t size)
{
	size_t		nread = 0;

	/* The end of the data can still be with the writer. */
	if (cf->position < cf->stream.end.pos)
		nread = tempcompress_read(cf->reader, cf->position, ptr, size);
	if (nread < size && cf->cursor.writer)
		nread += tempcompress_writer_peek(cf->cursor.writer, cf->position + nread,
										  (char *) ptr + nread, size - nread);
	cf->position += nread;

	return nread;
}

void
CompressedBufFileWrite(CompressedBufFile *cf, const void *ptr, size_t size)
{
	if (unlikely(cf->position != cf->size))
		elog(ERROR, "cannot overwrite data in a compressed temporary file");

	/* Spare a reader that seeks the search for the frame that this completes. */
	if (unlikely(size >= cf->cursor.room))
		tempcompress_reader_mark(cf->reader, cf->stream.end);

	cf->position = cf->size += size;
	tempcompress_write(&cf->cursor, ptr, size);
}

int
CompressedBufFileSeek(CompressedBufFile *cf, int fileno, int64 offset, int whence)
{
	int64		target = whence == SEEK_END ? cf->size :
		whence == SEEK_CUR ? cf->position + offset : fileno * BUFFILE_SEGMENT_SIZE + offset;

	if (target < 0 || target > cf->size)
		return EOF;
	cf->position = target;

	return 0;
}

void
CompressedBufFileClose(CompressedBufFile *cf)
{
	if (cf->cursor.writer)
		tempcompress_writer_free(cf->cursor.writer);
	tempcompress_reader_free(cf->reader);
	tempcompress_file_close(cf->file);
}

/*
 * Like BufFileWrite(), but make the data a frame of its own, which needs no
 * buffer.  The two cannot be mixed.
 */
void
BufFileWriteFrame(BufFile *file, const void *ptr, size_t size)
{
	CompressedBufFile *cf = BufFileGetCompressed(file);

	Assert(cf->position == cf->size);

	tempcompress_write_frame(cf->cursor.writer, ptr, size);
	cf->position = cf->size += size;
}

/*
 * Write all of a member of a FileSet, and make it read-only.  Whoever opens it
 * must pass the result to BufFileSetStream().
 */
TempCompressStream
BufFileFinishStream(BufFile *file)
{
	CompressedBufFile *cf = BufFileGetCompressed(file);

	tempcompress_writer_flush(cf->cursor.writer);
	tempcompress_file_finish(cf->file);
	BufFileExportFileSet(file);

	return cf->stream;
}

/*
 * Announce that the only file of a spill may not be written again.  That can end
 * a frame early, so we pass it on at most once for each full one.
 */
void
BufFilePause(BufFile *file, bool for_long)
{
	CompressedBufFile *cf = BufFileGetCompressed(file);

	if (for_long || cf->size - cf->paused_size >= COMPRESS_BLCKSZ)
	{
		tempcompress_writers_pause(cf->spill, for_long);
		cf->paused_size = cf->size;
	}
}

/*
 * Announce that a file, which may be NULL, is soon to be read from its start.
 * If it is compressed, have the kernel fetch up to "size" bytes of it meanwhile.
 */
void
BufFileReadAhead(BufFile *file, Size size)
{
	if (file != NULL && BufFileGetCompressed(file)->reader != NULL)
		tempcompress_reader_prefetch(BufFileGetCompressed(file)->reader, size);
}

/*
 * Discard the data past "size".  We cut the file before the frame that holds it,
 * and write again what is to stay of that frame.
 */
void
BufFileCutStream(BufFile *file, int64 size)
{
	CompressedBufFile *cf = BufFileGetCompressed(file);
	TempCompressMark mark;
	char	   *data;

	if (size >= cf->size)
		return;

	tempcompress_writer_flush(cf->cursor.writer);
	data = palloc(COMPRESS_BLCKSZ);
	mark = tempcompress_reader_cut(cf->reader, size, data);
	tempcompress_file_truncate(cf->file, tempcompress_stream_cut(&cf->stream, mark));
	tempcompress_write(&cf->cursor, data, size - mark.pos);
	tempcompress_writer_flush(cf->cursor.writer);
	pfree(data);

	cf->size = size;
	cf->position = Min(cf->position, size);
}
