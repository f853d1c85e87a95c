/*-------------------------------------------------------------------------
 *
 * file.c
 *	  Stored bytes in a BufFile.
 *
 * Frames have buffers of their own, so we go straight to the BufFile's segments.
 * Offsets run on from one segment to the next.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/file.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "executor/instrument.h"
#include "storage/buffile_compress.h"
#include "storage/bufmgr.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

struct TempCompressFile
{
	BufFile    *buffile;
	int64		size;
	TempCompressSpill *spill;	/* to charge; NULL if it is only read */
	TempCompressLimitFile *limit;
	int64		peak_size;		/* before any truncation */
	int64		raw_size;		/* for log_temp_files; -1 if unknown */
};

/*
 * The result is good for as long as the BufFile is open.
 */
TempCompressFile *
tempcompress_file_open(BufFile *buffile)
{
	TempCompressFile *file = MemoryContextAllocZero(GetMemoryChunkContext(buffile), sizeof(*file));

	file->buffile = buffile;

	return file;
}

void
tempcompress_file_close(TempCompressFile *file)
{
	tempcompress_limit_unregister(file->limit);
	pfree(file);
}

/*
 * Say which spill is going to write to a file, and how much that has already.
 */
void
tempcompress_file_set_spill(TempCompressFile *file, TempCompressSpill *spill, int64 size)
{
	file->spill = spill;
	file->size = size;
}

/*
 * Say how it can be made smaller.
 */
void
tempcompress_file_set_shrinker(TempCompressFile *file, TempCompressShrinker shrink, void *owner)
{
	file->limit = tempcompress_limit_register(file->spill, BufFileGetSegment(file->buffile, 0, false),
											  shrink, owner);
}

/*
 * Announce that a member of a FileSet is to stay as it is.
 */
void
tempcompress_file_finish(TempCompressFile *file)
{
	tempcompress_limit_unregister(file->limit);
	file->limit = NULL;
}

/*
 * Announce that it may have space to give.  Writing does that too.
 */
void
tempcompress_file_changed(TempCompressFile *file)
{
	tempcompress_limit_changed(file->limit);
}

/*
 * Read or write.  Returns less than "size" only if a segment ends too early.
 */
size_t
tempcompress_file_transfer(TempCompressFile *file, char *ptr, size_t size, int64 offset, bool write)
{
	size_t		done = 0;

	while (done < size)
	{
		File		segment = BufFileGetSegment(file->buffile, offset / BUFFILE_SEGMENT_SIZE, write);
		int64		start = offset % BUFFILE_SEGMENT_SIZE;
		ssize_t		n = Min((int64) (size - done), BUFFILE_SEGMENT_SIZE - start);
		int64		nblocks;
		instr_time	io_start = {0};
		instr_time	io_end = {0};
		BufFileTransfer io = {.segment = offset / BUFFILE_SEGMENT_SIZE,.start = start,.size = n,.write = write};

		if (segment < 0)
			break;
		FileSetCompressed(segment);

		io.path = FilePathName(segment);
		INJECTION_POINT("buffile-before-transfer", &io);
		n = io.size;

		if (track_io_timing)
			INSTR_TIME_SET_CURRENT(io_start);
		if (io.error != 0)
		{
			errno = io.error;
			n = -1;
		}
		else if (write)
			n = FileWrite(segment, ptr + done, n, start, WAIT_EVENT_BUFFILE_WRITE);
		else
			n = FileRead(segment, ptr + done, n, start, WAIT_EVENT_BUFFILE_READ);
		if (n < 0 || (n == 0 && write))
			ereport(ERROR,
					errcode_for_file_access(),
					write ?
					errmsg("could not write to file \"%s\": %m", FilePathName(segment)) :
					errmsg("could not read file \"%s\": %m", FilePathName(segment)));
		if (n == 0)
			break;
		if (track_io_timing)
			INSTR_TIME_SET_CURRENT(io_end);
		INJECTION_POINT("buffile-after-transfer", &io);

		/*
		 * Count the blocks that begin in the range, so that a file's
		 * transfers add up to its size.  A read ends with a header that is
		 * read again.
		 */
		nblocks = (offset + n - (write ? 0 : Min(n, TEMPCOMPRESS_LOOKAHEAD)) + BLCKSZ - 1) / BLCKSZ -
			(offset + BLCKSZ - 1) / BLCKSZ;
		if (write)
		{
			pgBufferUsage.temp_blks_written += nblocks;
			INSTR_TIME_ACCUM_DIFF(pgBufferUsage.temp_blk_write_time, io_end, io_start);
			BufFileBytesWritten += n;

			/* Any hole that this leaves is soon filled, so count it too. */
			if (offset + n > file->size)
				tempcompress_space_grow(file->spill, FilePathName(segment),
										offset + n - Max(file->size, offset - start));
			file->size = Max(file->size, offset + n);
			tempcompress_file_changed(file);
		}
		else
		{
			pgBufferUsage.temp_blks_read += nblocks;
			INSTR_TIME_ACCUM_DIFF(pgBufferUsage.temp_blk_read_time, io_end, io_start);
		}

		done += n;
		offset += n;
	}

	return done;
}

/*
 * Return the path of the segment that holds *offset, or else of the last, and
 * make *offset relative to it.
 */
const char *
tempcompress_file_locate(TempCompressFile *file, int64 *offset)
{
	int64		segno = *offset / BUFFILE_SEGMENT_SIZE;
	File		segment;

	while ((segment = BufFileGetSegment(file->buffile, segno, false)) < 0)
		segno--;
	*offset -= segno * BUFFILE_SEGMENT_SIZE;

	return FilePathName(segment);
}

/*
 * Return the end of what we have written.
 */
int64
tempcompress_file_size(TempCompressFile *file)
{
	return file->size;
}

/*
 * Start reading a range.  This is only a hint, so errors are ignored.
 */
void
tempcompress_file_prefetch(TempCompressFile *file, int64 offset, int64 size)
{
	/* Linux cuts a request to the device's read-ahead, by default this much. */
	const int64 piece = 128 * 1024;

	for (int64 end = offset + size; offset < end; offset += piece)
	{
		File		segment = BufFileGetSegment(file->buffile, offset / BUFFILE_SEGMENT_SIZE, false);
		BufFileTransfer io = {.start = offset % BUFFILE_SEGMENT_SIZE,.size = Min(piece, end - offset)};

		if (segment < 0)
			break;
		io.path = FilePathName(segment);
		INJECTION_POINT("buffile-prefetch", &io);
		(void) FilePrefetch(segment, io.start, io.size, WAIT_EVENT_BUFFILE_READ);
	}
}

/*
 * Return the largest size that the file has had.
 */
int64
tempcompress_file_peak(TempCompressFile *file)
{
	return Max(file->peak_size, file->size);
}

/*
 * Discard what is past "size".
 */
void
tempcompress_file_truncate(TempCompressFile *file, int64 size)
{
	file->peak_size = tempcompress_file_peak(file);

	while (file->size > size)
	{
		int64		start = file->size - 1;
		const char *path = tempcompress_file_locate(file, &start);
		int64		end = Max(file->size - 1 - start, size);

		tempcompress_space_shrink(path, file->size - end);
		file->size = end;
		BufFileTruncateFileSet(file->buffile, end / BUFFILE_SEGMENT_SIZE, end % BUFFILE_SEGMENT_SIZE);
	}
}

/*
 * Record that the bytes just written stand for so much data.  -1 says that the
 * file's size no longer corresponds to what was written.  fd.c must be told at
 * once, since it deletes the file by itself after an error.
 */
void
tempcompress_file_count(TempCompressFile *file, int64 raw_bytes)
{
	if (raw_bytes < 0 || file->raw_size < 0 || file->size > BUFFILE_SEGMENT_SIZE)
		file->raw_size = -1;
	else
		file->raw_size += raw_bytes;
	FileSetRawSize(BufFileGetSegment(file->buffile, 0, false), file->raw_size);
}
