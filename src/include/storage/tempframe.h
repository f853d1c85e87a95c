/*-------------------------------------------------------------------------
 *
 * tempframe.h
 *	  Frames, the unit in which temporary files are compressed.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempframe.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPFRAME_H
#define TEMPFRAME_H

#include "port/pg_crc32c.h"
#include "storage/tempcodec.h"
#include "storage/tempplanes.h"

/*
 * The amount of data that goes into a frame, memory permitting.  Smaller
 * frames compress worse and take more system calls; larger ones gain little,
 * and every file that is being written needs a buffer of this size.
 */
#ifndef COMPRESS_BLCKSZ
#define COMPRESS_BLCKSZ		(4 * BLCKSZ)
#endif

/* A frame is this header followed by the payload, with no alignment. */
typedef struct TempFrameHeader
{
	pg_crc32c	crc;			/* of TempFrameId, rest of header, payload */
	unsigned	method:3,		/* TempCompression of the payload */
				planes:1,		/* is it split into planes and rest? */
				length:28;		/* of the payload, in bytes */
} TempFrameHeader;

#define TEMPFRAME_MAX_LENGTH	((1 << 28) - 1)

/* The most space that a frame holding "len" bytes of data can take. */
#define TEMPFRAME_MAX_STORED(len)	(sizeof(TempFrameHeader) + (len))

/*
 * The identity of a frame.  It is checksummed but not stored, so an intact
 * frame that is found in another's place fails its check.
 */
typedef struct TempFrameId
{
	uint64		stream;			/* which file or tape */
	int64		number;			/* which of its frames */
} TempFrameId;

/* Workspace that is kept for the life of the process.  Starts as zeroes. */
typedef struct TempFrameSpace
{
	void	   *data;
	size_t		size;
} TempFrameSpace;

extern void *tempframe_space(TempFrameSpace *scratch, size_t size);

extern uint64 tempframe_new_stream(void);
extern char *tempframe_scratch(size_t size);
extern const char *tempframe_encode(TempCompression method, TempFrameId id,
									const void *data, size_t len,
									size_t *stored_len);
extern const char *tempframe_encode_planes(TempCompression method,
										   TempFrameId id,
										   const void *data, size_t len,
										   const PlaneRows *rows, int width,
										   bool compress_planes,
										   size_t *stored_len);
extern const char *tempframe_decode(TempFrameId id,
									const char *frame, size_t stored_len,
									void *data, size_t capacity, size_t *len);
extern MemoryContext tempframe_reserve(MemoryContext parent, int nbuffers);

#endif							/* TEMPFRAME_H */
