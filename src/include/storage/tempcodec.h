/*-------------------------------------------------------------------------
 *
 * tempcodec.h
 *	  Compression methods for temporary files.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempcodec.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCODEC_H
#define TEMPCODEC_H

typedef enum TempCompression
{
	TEMP_COMPRESSION_NONE,
	TEMP_COMPRESSION_LZ4,
	TEMP_COMPRESSION_ZSTD,
	TEMP_COMPRESSION_AUTO,		/* one of those, chosen for each frame */
} TempCompression;

/* The number of methods that a frame can have */
#define NUM_TEMP_METHODS	(TEMP_COMPRESSION_ZSTD + 1)

/* GUC parameter */
extern PGDLLIMPORT int temp_file_compression;

/*
 * The interface to a compression library.  Every call stands alone: no state
 * is carried from one to the next.
 */
typedef struct TempCodec
{
	/* The most that compress() can make of "len" bytes. */
	size_t		(*bound) (size_t len);

	/* Returns the compressed length.  dst has room for bound(len) bytes. */
	size_t		(*compress) (const char *src, size_t len, char *dst);

	/*
	 * Returns the decompressed length, or -1 if the input is invalid or
	 * expands to more than "capacity" bytes.  Must be safe on any input.
	 */
	ssize_t		(*decompress) (const char *src, size_t len,
							   char *dst, size_t capacity);
} TempCodec;

extern const TempCodec *tempcodec_lookup(TempCompression method);
extern const char *tempcodec_name(TempCompression method);

#endif							/* TEMPCODEC_H */
