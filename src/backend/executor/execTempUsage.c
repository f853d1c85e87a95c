/*-------------------------------------------------------------------------
 *
 * execTempUsage.c
 *	  The compression of temporary files, for each plan node.
 *
 * These counts would belong in a node's BufferUsage, but extensions depend on
 * the layout of that.  So the nodes that have any are kept in a hash table.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/executor/execTempUsage.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "executor/execTempUsage.h"
#include "utils/hsearch.h"

typedef struct TempUsageEntry
{
	PlanState  *node;			/* hash key, with the next field */
	intptr_t	worker;
	TempCompressUsage usage;
	MemoryContextCallback callback; /* removes it when the query ends */
} TempUsageEntry;

static HTAB *entries = NULL;

static void
remove_entry(void *entry)
{
	hash_search(entries, entry, HASH_REMOVE, NULL);
}

/*
 * Return what a node and those below it have done, in one worker or in total.
 */
const TempCompressUsage *
ExecTempUsage(PlanState *node, int worker)
{
	static const TempCompressUsage nothing = {0};
	TempUsageEntry key = {node, worker};
	TempUsageEntry *entry = entries ? hash_search(entries, &key, HASH_FIND, NULL) : NULL;

	return entry ? &entry->usage : &nothing;
}

/*
 * Likewise, summed over the methods, in a static variable.
 */
const TempCompressTotals *
ExecTempTotals(PlanState *node, int worker)
{
	static TempCompressTotals totals;

	memset(&totals, 0, sizeof(totals));
	tempcompress_totals_add(&totals, ExecTempUsage(node, worker));

	return &totals;
}

/*
 * Add to that.
 */
void
ExecTempUsageAdd(PlanState *node, int worker, const TempCompressUsage *usage)
{
	HASHCTL		ctl = {.keysize = offsetof(TempUsageEntry, usage),.entrysize = sizeof(TempUsageEntry)};
	TempUsageEntry key = {node, worker};
	TempUsageEntry *entry;
	bool		found;

	if (usage->changes == 0 || node->instrument == NULL || !node->instrument->need_bufusage)
		return;
	if (entries == NULL)
		entries = hash_create("temporary file usage", 16, &ctl, HASH_ELEM | HASH_BLOBS);

	entry = hash_search(entries, &key, HASH_ENTER, &found);
	if (!found)
	{
		*entry = key;
		entry->callback.func = remove_entry;
		entry->callback.arg = entry;
		MemoryContextRegisterResetCallback(node->state->es_query_cxt, &entry->callback);
	}
	tempcompress_usage_add(&entry->usage, usage);
}

/*
 * Charge a node with all that has happened since ExecTempUsageStart().
 */
void
ExecTempUsageCharge(PlanState *node, const TempCompressUsage *start)
{
	TempCompressUsage usage = {0};

	if (start->changes == 0)
		usage = pgTempCompressUsage;
	else
		tempcompress_usage_accum_diff(&usage, &pgTempCompressUsage, start);
	ExecTempUsageAdd(node, TEMP_USAGE_TOTAL, &usage);
}
