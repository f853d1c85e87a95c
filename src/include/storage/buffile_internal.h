/*-------------------------------------------------------------------------
 *
 * buffile_internal.h
 *	  What buffile.c shares with the code that stores frames in a BufFile.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/buffile_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFFILE_INTERNAL_H
#define BUFFILE_INTERNAL_H

#include "storage/buffile.h"
#include "storage/fd.h"
#include "storage/tempauto.h"
#include "storage/tempcodec.h"
#include "utils/injection_point.h"

/*
 * Unbuffered access to the bytes on disk, in buffile.c.  Offsets run on from
 * one segment to the next.
 */
extern void BufFileReadStored(BufFile *file, void *ptr, size_t size,
							  int64 offset);
extern void BufFileWriteStored(BufFile *file, const void *ptr, size_t size,
							   int64 offset);
pg_noreturn extern void BufFileReportDamage(BufFile *file, int64 offset,
											const char *problem);

/*
 * One system call made by those functions, as their injection points see it.
 * Beforehand, a callback can reduce "size", or set "error" to make it fail.
 */
typedef struct BufFileTransfer
{
	File		file;
	int			segment;
	int64		start;			/* offset in that segment */
	size_t		size;
	bool		write;
	int			error;			/* errno, or 0 */
} BufFileTransfer;

/*
 * The contents of a compressed BufFile, in buffile_frames.c.
 */
typedef struct FramedFile FramedFile;

/*
 * What it takes to read or write within a frame.  This is kept inside the
 * BufFile, because a hash join writes each row to a different file, and one
 * more cache miss for each would be noticeable.
 */
typedef struct FramedCursor
{
	FramedFile *file;			/* NULL if the BufFile is not compressed */
	char	   *next;			/* the byte at the current position */
	uint32		readable;		/* bytes from there that may be read, */
	uint32		writable;		/* or written; one of these is zero */
} FramedCursor;

extern void framedfile_create(FramedCursor *cursor, BufFile *storage,
							  TempCompression method, char *small_buffer);
extern void framedfile_create_shared(FramedCursor *cursor, BufFile *storage,
									 TempCompression method, uint64 stream,
									 int frame_size);
extern void framedfile_open_shared(FramedCursor *cursor, BufFile *storage,
								   uint64 stream);
extern void framedfile_export(FramedFile *file);
extern void framedfile_close(FramedFile *file);
extern size_t framedfile_read_slow(FramedFile *file, char *ptr, size_t size);
extern void framedfile_write_slow(FramedFile *file, const char *ptr, size_t size);
extern int	framedfile_seek(FramedFile *file, int64 offset, int whence);
extern int64 framedfile_tell(FramedFile *file);

/*
 * Read from the current position.  Returns less than "size" only at the end.
 */
static inline size_t
framedfile_read(FramedCursor *cursor, void *ptr, size_t size)
{
	const char *src = cursor->next;

	if (unlikely(size >= cursor->readable))
		return framedfile_read_slow(cursor->file, (char *) ptr, size);

	cursor->next += size;
	cursor->readable -= size;
	memcpy(ptr, src, size);

	return size;
}

/*
 * Append to the file.  The current position must be the end.
 */
static inline void
framedfile_write(FramedCursor *cursor, const void *ptr, size_t size)
{
	char	   *dst = cursor->next;

	if (unlikely(size >= cursor->writable))
	{
		framedfile_write_slow(cursor->file, (const char *) ptr, size);
		return;
	}

	cursor->next += size;
	cursor->writable -= size;
	memcpy(dst, ptr, size);
}

#endif							/* BUFFILE_INTERNAL_H */
