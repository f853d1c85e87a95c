/*-------------------------------------------------------------------------
 *
 * logtape_compress.h
 *	  Compressed logical tapes, for logtape.c.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/utils/logtape_compress.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LOGTAPE_COMPRESS_H
#define LOGTAPE_COMPRESS_H

#include "storage/buffile_compress.h"

typedef struct CompressedTapeSet CompressedTapeSet;
typedef struct CompressedTape CompressedTape;

extern CompressedTapeSet *CompressedTapeSetCreate(BufFile *file, bool preallocate, bool shared);
extern void CompressedTapeSetClose(CompressedTapeSet *set);
extern TempCompressSpill *CompressedTapeSetSpill(CompressedTapeSet *set);
extern int64 CompressedTapeSetBlocks(CompressedTapeSet *set);

extern CompressedTape *CompressedTapeCreate(CompressedTapeSet *set);
extern void CompressedTapeClose(CompressedTape *tape);
extern void CompressedTapeWrite(CompressedTape *tape, const void *ptr, size_t size);
extern void CompressedTapeRewind(CompressedTape *tape, size_t buffer_size);
extern size_t CompressedTapeNext(CompressedTape *tape, char **data, bool recycle);
extern size_t CompressedTapeRead(CompressedTape *tape, void *ptr, size_t size);
extern int64 CompressedTapeTell(CompressedTape *tape);
extern void CompressedTapeSeek(CompressedTape *tape, int64 pos);
extern int64 CompressedTapeExport(CompressedTape *tape);
extern CompressedTape *CompressedTapeImport(CompressedTapeSet *set, int64 handle,
											int64 first_block, int64 file_size);

/* No block of an uncompressed tape is mistaken for a handle. */
#define IsCompressedTapeHandle(blocknum)	((blocknum) < -1)

#endif							/* LOGTAPE_COMPRESS_H */
