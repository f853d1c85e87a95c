/*-------------------------------------------------------------------------
 *
 * execTempUsage.h
 *	  The compression of temporary files, for each plan node.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/executor/execTempUsage.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EXECTEMPUSAGE_H
#define EXECTEMPUSAGE_H

#include "nodes/execnodes.h"
#include "storage/tempcompress.h"

/* In place of a worker's number, the sum over all processes */
#define TEMP_USAGE_TOTAL	(-1)

extern const TempCompressUsage *ExecTempUsage(PlanState *node, int worker);
extern const TempCompressTotals *ExecTempTotals(PlanState *node, int worker);
extern void ExecTempUsageAdd(PlanState *node, int worker, const TempCompressUsage *usage);
extern void ExecTempUsageCharge(PlanState *node, const TempCompressUsage *start);

/*
 * These two go around a node's work.  They run for every instrumented row, so
 * a process that has never compressed anything does not copy its zeroes.
 */
static inline void
ExecTempUsageStart(TempCompressUsage *start)
{
	start->changes = 0;
	if (pgTempCompressUsage.changes != 0)
		*start = pgTempCompressUsage;
}

static inline void
ExecTempUsageStop(PlanState *node, const TempCompressUsage *start)
{
	if (unlikely(pgTempCompressUsage.changes != start->changes))
		ExecTempUsageCharge(node, start);
}

#endif							/* EXECTEMPUSAGE_H */
