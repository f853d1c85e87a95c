/*-------------------------------------------------------------------------
 *
 * tempauto.h
 *	  The measurements behind temp_file_compression = auto.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempauto.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPAUTO_H
#define TEMPAUTO_H

#include "portability/instr_time.h"
#include "storage/temppolicy.h"

/* A read or write in progress. */
typedef struct TempAutoTransfer
{
	instr_time	start;
	int64		sleeps;			/* the process's count at the start, or -1 */
} TempAutoTransfer;

extern void tempauto_begin_transfer(TempAutoTransfer *transfer);
extern void tempauto_end_transfer(const TempAutoTransfer *transfer, size_t bytes,
								  bool write);
extern TempCompression tempauto_choose(const TempMethodYield *yields);

#endif							/* TEMPAUTO_H */
