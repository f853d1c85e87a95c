/*-------------------------------------------------------------------------
 *
 * buffile_compress.h
 *	  Compressed BufFiles.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/buffile_compress.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUFFILE_COMPRESS_H
#define BUFFILE_COMPRESS_H

#include "storage/buffile.h"
#include "storage/tempcompress.h"

#define BUFFILE_SEGMENT_SIZE	INT64CONST(0x40000000)

/* The part of a BufFile that is buffile_compress.c's */
typedef struct CompressedBufFile
{
	TempCompressCursor cursor;	/* has no writer if it cannot be written */
	int64		position;		/* these count uncompressed bytes */
	int64		size;
	TempCompressReader *reader; /* NULL if the BufFile is not compressed */
	TempCompressFile *file;
	TempCompressStream stream;
	TempCompressWindow *window; /* the reader's */
	TempCompressSpill *spill;	/* the writer's */
	int64		paused_size;	/* what "size" was at the last pause */
} CompressedBufFile;

/*
 * One system call for a compressed file, as injection points see it.
 * Beforehand, a callback can reduce "size", or set "error" to make it fail.
 */
typedef struct BufFileTransfer
{
	const char *path;
	int			segment;
	int64		start;			/* offset in that segment */
	size_t		size;
	bool		write;
	int			error;			/* errno, or 0 */
} BufFileTransfer;

/* All that this process has written to BufFiles */
extern PGDLLIMPORT int64 BufFileBytesWritten;

/* For the users of BufFiles */
extern void BufFileCompress(BufFile *file, TempCompressSpill *spill, Size share);
extern void BufFileWriteFrame(BufFile *file, const void *ptr, size_t size);
extern TempCompressStream BufFileFinishStream(BufFile *file);
extern void BufFileSetStream(BufFile *file, TempCompressStream stream);
extern void BufFilePause(BufFile *file, bool for_long);
extern void BufFileReadAhead(BufFile *file, Size size);
extern void BufFileCutStream(BufFile *file, int64 size);

/* For buffile.c */
extern size_t CompressedBufFileRead(CompressedBufFile *cf, void *ptr, size_t size);
extern void CompressedBufFileWrite(CompressedBufFile *cf, const void *ptr, size_t size);
extern int	CompressedBufFileSeek(CompressedBufFile *cf, int fileno, int64 offset, int whence);
extern void CompressedBufFileClose(CompressedBufFile *cf);

/* In buffile.c */
extern CompressedBufFile *BufFileGetCompressed(BufFile *file);
extern void BufFileFreeBuffer(BufFile *file);
extern File BufFileGetSegment(BufFile *file, int segno, bool extend);

/* In tempcompress/file.c */
extern TempCompressFile *tempcompress_file_open(BufFile *buffile);

#endif							/* BUFFILE_COMPRESS_H */
