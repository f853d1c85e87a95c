/*-------------------------------------------------------------------------
 *
 * execTempUsage.h
 *	  The compression of temporary files, for each plan node.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/executor/execTempUsage.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EXECTEMPUSAGE_H
#define EXECTEMPUSAGE_H

#include "access/parallel.h"
#include "executor/instrument.h"
#include "nodes/execnodes.h"
#include "storage/tempcompress.h"

/* In place of a worker's number, the sum over all processes */
#define TEMP_USAGE_TOTAL	(-1)

/* Is there a reason to keep count for this query's nodes? */
static inline bool
ExecTempUsageWanted(EState *estate)
{
	return (estate->es_instrument & INSTRUMENT_BUFFERS) != 0 &&
		temp_file_compression != TEMP_COMPRESSION_NONE;
}

extern void ExecTempUsageCharge(PlanState *node, const TempCompressUsage *start);
extern const TempCompressUsage *ExecTempUsageGet(PlanState *node, int worker);

extern void ExecTempUsageEstimate(EState *estate, ParallelContext *pcxt, int nnodes);
extern void ExecTempUsageInitializeDSM(EState *estate, ParallelContext *pcxt,
									   int nnodes);
extern void ExecTempUsageReport(EState *estate, shm_toc *toc);
extern void ExecTempUsageRetrieve(EState *estate, ParallelContext *pcxt);

#endif							/* EXECTEMPUSAGE_H */
