/*-------------------------------------------------------------------------
 *
 * logtape_internal.h
 *	  What logtape.c and logtape_frames.c share.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/utils/logtape_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LOGTAPE_INTERNAL_H
#define LOGTAPE_INTERNAL_H

#include "storage/tempcodec.h"
#include "utils/logtape.h"

typedef struct FramedTapeSet FramedTapeSet;
typedef struct FramedTape FramedTape;

/* in logtape.c */
pg_noreturn extern void LogicalTapeReportDamage(LogicalTape *lt,
												const char *problem);

/* in logtape_frames.c */
extern FramedTapeSet *framedtape_set_create(TempCompression method,
											bool concurrent);
extern void framedtape_set_close(FramedTapeSet *set);
extern char *framedtape_set_extra_buffer(FramedTapeSet *set);
extern Size framedtape_set_peak_memory(FramedTapeSet *set);

extern FramedTape *framedtape_create(FramedTapeSet *set, LogicalTape *storage);
extern FramedTape *framedtape_import(FramedTapeSet *set, LogicalTape *storage,
									 const TapeShare *share);
extern void framedtape_close(FramedTape *tape);
extern void framedtape_write(FramedTape *tape, const void *ptr, size_t size);
extern void framedtape_rewind(FramedTape *tape, size_t buffer_size);
extern void framedtape_freeze(FramedTape *tape, TapeShare *share);
extern size_t framedtape_read(FramedTape *tape, void *ptr, size_t size);
extern size_t framedtape_backspace(FramedTape *tape, size_t size);
extern void framedtape_seek(FramedTape *tape, int64 number, int offset);
extern void framedtape_tell(FramedTape *tape, int64 *number, int *offset);

#endif							/* LOGTAPE_INTERNAL_H */
