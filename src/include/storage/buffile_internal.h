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
#include "storage/tempcodec.h"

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
 * The contents of a compressed BufFile, in buffile_frames.c.
 */
typedef struct FramedFile FramedFile;

extern FramedFile *framedfile_create(BufFile *storage, TempCompression method,
									 char *small_buffer);
extern FramedFile *framedfile_create_shared(BufFile *storage,
											TempCompression method,
											uint64 stream, int frame_size);
extern FramedFile *framedfile_open_shared(BufFile *storage, uint64 stream);
extern void framedfile_export(FramedFile *file);
extern void framedfile_close(FramedFile *file);
extern size_t framedfile_read(FramedFile *file, void *ptr, size_t size);
extern void framedfile_write(FramedFile *file, const void *ptr, size_t size);
extern int	framedfile_seek(FramedFile *file, int64 offset, int whence);
extern int64 framedfile_tell(FramedFile *file);

#endif							/* BUFFILE_INTERNAL_H */
