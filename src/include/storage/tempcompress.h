/*-------------------------------------------------------------------------
 *
 * tempcompress.h
 *	  Compression of temporary files.
 *
 * See src/backend/storage/tempcompress/README.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempcompress.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_H
#define TEMPCOMPRESS_H

#include "portability/instr_time.h"

/*
 * The size of a frame, memory permitting.  Smaller frames compress worse and
 * take more system calls; larger ones gain little, and every file that is
 * being written needs a buffer of this size.
 */
#ifndef COMPRESS_BLCKSZ
#define COMPRESS_BLCKSZ		(4 * BLCKSZ)
#endif

typedef enum TempCompression
{
	TEMP_COMPRESSION_NONE,
	TEMP_COMPRESSION_LZ4,
	TEMP_COMPRESSION_ZSTD,
	TEMP_COMPRESSION_AUTO,		/* one of those, chosen for each frame */
} TempCompression;

/* The number of methods that a frame can have */
#define NUM_TEMP_METHODS	(TEMP_COMPRESSION_ZSTD + 1)

/*
 * The work done on frames of one method.  A frame that did not shrink counts
 * as TEMP_COMPRESSION_NONE.  Times are kept only if track_io_timing is on.
 */
typedef struct TempCompressCounts
{
	int64		frames_written;
	int64		raw_bytes;		/* the data in those frames */
	int64		stored_bytes;	/* their size, with headers */
	int64		frames_read;
	instr_time	encode_time;
	instr_time	decode_time;
} TempCompressCounts;

typedef struct TempCompressUsage
{
	int64		frames;			/* written or read, so changes with the rest */
	TempCompressCounts methods[NUM_TEMP_METHODS];
} TempCompressUsage;

/* The files or tapes of one operation */
typedef struct TempCompressSpill TempCompressSpill;

/* GUC parameter */
extern PGDLLIMPORT int temp_file_compression;

/* Like pgBufferUsage, this is never reset. */
extern PGDLLIMPORT TempCompressUsage pgTempCompressUsage;

/* Hook for each frame that this process itself writes or reads */
typedef void (*TempCompressUsage_hook_type) (const TempCompressUsage *usage);
extern PGDLLIMPORT TempCompressUsage_hook_type TempCompressUsage_hook;

/* codec.c */
extern bool tempcompress_method_supported(TempCompression method);
extern const char *tempcompress_method_name(TempCompression method);

/* spill.c */
extern TempCompressSpill *tempcompress_spill_create(MemoryContext parent);
extern TempCompressSpill *tempcompress_spill_find(MemoryContext parent);
extern TempCompressSpill *tempcompress_spill_share(MemoryContext parent);
extern void tempcompress_spill_unpin(TempCompressSpill *spill);
extern void tempcompress_spill_pause(TempCompressSpill *spill);
extern void tempcompress_spill_relearn(TempCompressSpill *spill);

/* memory.c */
extern void tempcompress_spill_allow_memory(TempCompressSpill *spill, Size size);

/* usage.c */
extern void tempcompress_usage_add(TempCompressUsage *dst,
								   const TempCompressUsage *add);
extern void tempcompress_usage_accum_diff(TempCompressUsage *dst,
										  const TempCompressUsage *add,
										  const TempCompressUsage *sub);

#endif							/* TEMPCOMPRESS_H */
