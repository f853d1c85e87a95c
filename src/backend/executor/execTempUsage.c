/*-------------------------------------------------------------------------
 *
 * execTempUsage.c
 *	  The compression of temporary files, for each plan node.
 *
 * These counters are like those of a node's BufferUsage, but are kept in a
 * table of their own.  Extensions depend on the layout of BufferUsage, and it
 * is copied for every row that an instrumented node returns, whereas few nodes
 * ever touch a compressed file.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/executor/execTempUsage.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "executor/execTempUsage.h"
#include "lib/ilist.h"
#include "utils/hsearch.h"

/* Next to the keys of execParallel.c */
#define PARALLEL_KEY_NODE_TEMP_USAGE	UINT64CONST(0xE000000000000100)

typedef struct TempCompressNodeKey
{
	int			plan_node_id;
	int			worker;			/* or TEMP_USAGE_TOTAL */
} TempCompressNodeKey;

typedef struct TempCompressNodeEntry
{
	TempCompressNodeKey key;
	TempCompressUsage usage;
} TempCompressNodeEntry;

/* The entries of one query, in its memory context */
typedef struct TempCompressNodeTable
{
	dlist_node	node;
	MemoryContextCallback callback;
	EState	   *estate;
	HTAB	   *entries;
} TempCompressNodeTable;

/* Each worker has room for all nodes, and fills it from the start. */
typedef struct TempCompressNodeShared
{
	int			nnodes;
	TempCompressNodeEntry entries[FLEXIBLE_ARRAY_MEMBER];
} TempCompressNodeShared;

static dlist_head tables = DLIST_STATIC_INIT(tables);

static void
forget_table(void *arg)
{
	dlist_delete(&((TempCompressNodeTable *) arg)->node);
}

static HTAB *
find_entries(EState *estate)
{
	dlist_iter	iter;

	dlist_foreach(iter, &tables)
	{
		TempCompressNodeTable *table = dlist_container(TempCompressNodeTable, node, iter.cur);

		if (table->estate == estate)
			return table->entries;
	}

	return NULL;
}

static HTAB *
create_entries(EState *estate)
{
	TempCompressNodeTable *table;
	HASHCTL		ctl = {
		.keysize = sizeof(TempCompressNodeKey),
		.entrysize = sizeof(TempCompressNodeEntry),
		.hcxt = estate->es_query_cxt,
	};

	table = MemoryContextAlloc(estate->es_query_cxt, sizeof(TempCompressNodeTable));
	table->estate = estate;
	table->entries = hash_create("temporary file usage", 16, &ctl,
								 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	table->callback.func = forget_table;
	table->callback.arg = table;
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &table->callback);
	dlist_push_head(&tables, &table->node);

	return table->entries;
}

/*
 * Return the counters for a node, creating them if need be.
 */
static TempCompressUsage *
enter_usage(EState *estate, int plan_node_id, int worker)
{
	HTAB	   *entries = find_entries(estate);
	TempCompressNodeKey key = {plan_node_id, worker};
	TempCompressNodeEntry *entry;
	bool		found;

	if (entries == NULL)
		entries = create_entries(estate);
	entry = hash_search(entries, &key, HASH_ENTER, &found);
	if (!found)
		memset(&entry->usage, 0, sizeof(entry->usage));

	return &entry->usage;
}

/*
 * Charge a node with all that has happened since pgTempCompressUsage was
 * "start".
 */
void
ExecTempUsageCharge(PlanState *node, const TempCompressUsage *start)
{
	if (pgTempCompressUsage.frames != start->frames &&
		(node->state->es_instrument & INSTRUMENT_BUFFERS) != 0)
		tempcompress_usage_accum_diff(enter_usage(node->state,
												  node->plan->plan_node_id,
												  TEMP_USAGE_TOTAL),
									  &pgTempCompressUsage, start);
}

/*
 * Return what a node and those below it have done, in one worker or in total.
 */
const TempCompressUsage *
ExecTempUsageGet(PlanState *node, int worker)
{
	static const TempCompressUsage nothing = {0};
	HTAB	   *entries = find_entries(node->state);
	TempCompressNodeKey key = {node->plan->plan_node_id, worker};
	TempCompressNodeEntry *entry = entries ? hash_search(entries, &key, HASH_FIND, NULL) : NULL;

	return entry ? &entry->usage : &nothing;
}

static Size
shared_size(ParallelContext *pcxt, int nnodes)
{
	return add_size(offsetof(TempCompressNodeShared, entries),
					mul_size(sizeof(TempCompressNodeEntry),
							 mul_size(nnodes, pcxt->nworkers)));
}

/*
 * Estimate the shared memory for a parallel plan of "nnodes" nodes.
 */
void
ExecTempUsageEstimate(EState *estate, ParallelContext *pcxt, int nnodes)
{
	if (!ExecTempUsageWanted(estate))
		return;

	shm_toc_estimate_chunk(&pcxt->estimator, shared_size(pcxt, nnodes));
	shm_toc_estimate_keys(&pcxt->estimator, 1);
}

/*
 * Set up that memory.
 */
void
ExecTempUsageInitializeDSM(EState *estate, ParallelContext *pcxt, int nnodes)
{
	TempCompressNodeShared *shared;

	if (!ExecTempUsageWanted(estate))
		return;

	shared = shm_toc_allocate(pcxt->toc, shared_size(pcxt, nnodes));
	memset(shared, 0, shared_size(pcxt, nnodes));
	shared->nnodes = nnodes;
	shm_toc_insert(pcxt->toc, PARALLEL_KEY_NODE_TEMP_USAGE, shared);
}

/*
 * In a worker, add its counters to those in shared memory.  If the Gather node
 * is rescanned, an earlier worker of the same number has left some there.
 */
void
ExecTempUsageReport(EState *estate, shm_toc *toc)
{
	TempCompressNodeShared *shared = shm_toc_lookup(toc, PARALLEL_KEY_NODE_TEMP_USAGE, true);
	HTAB	   *entries = find_entries(estate);
	HASH_SEQ_STATUS status;
	TempCompressNodeEntry *entry;

	if (shared == NULL || entries == NULL)
		return;

	hash_seq_init(&status, entries);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		TempCompressNodeEntry *slot = &shared->entries[ParallelWorkerNumber * shared->nnodes];
		TempCompressNodeEntry *end = slot + shared->nnodes;

		while (slot < end && slot->usage.frames > 0 &&
			   slot->key.plan_node_id != entry->key.plan_node_id)
			slot++;
		if (slot == end)
			elog(ERROR, "no room for plan node %d", entry->key.plan_node_id);

		slot->key.plan_node_id = entry->key.plan_node_id;
		slot->key.worker = ParallelWorkerNumber;
		tempcompress_usage_add(&slot->usage, &entry->usage);
	}
}

/*
 * In the leader, take over the counters of workers that have finished.
 */
void
ExecTempUsageRetrieve(EState *estate, ParallelContext *pcxt)
{
	TempCompressNodeShared *shared = shm_toc_lookup(pcxt->toc, PARALLEL_KEY_NODE_TEMP_USAGE, true);

	for (int i = 0; shared != NULL && i < pcxt->nworkers * shared->nnodes; i++)
	{
		const TempCompressNodeEntry *slot = &shared->entries[i];
		int			id = slot->key.plan_node_id;

		if (slot->usage.frames == 0)
			continue;
		tempcompress_usage_add(enter_usage(estate, id, slot->key.worker), &slot->usage);
		tempcompress_usage_add(enter_usage(estate, id, TEMP_USAGE_TOTAL), &slot->usage);
	}
}
