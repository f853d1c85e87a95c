/*-------------------------------------------------------------------------
 *
 * cache.c
 *	  The decoded frames of readers that seek, or of which there can be many.
 *
 * A tuplestore's read pointers take turns in one file, and each wants a frame.
 * Nobody declares them: a reader's entries come to match them in number, as it
 * drops those that it has abandoned.
 *
 * All the entries of a process draw on what writers leave of the budget, and on
 * a reserve.  When that runs out, they keep only a block of each frame.  That
 * costs time, but never fails.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/cache.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/tempcompress_internal.h"

/* With the budget, this lets a hundred readers keep a frame each. */
#define RESERVE		(64 * (int64) BLCKSZ)

/* The data of a frame, or a part of it */
typedef struct TempCompressEntry
{
	TempCompressCache *cache;
	dlist_node	cache_node;
	dlist_node	process_node;
	int64		pos;
	int64		end;
	bool		exhausted;		/* was it last read to its end? */
	uint64		last_used;		/* bytes_read at the time */
	char		frame[FLEXIBLE_ARRAY_MEMBER];	/* laid out as a raw frame */
} TempCompressEntry;

/* The entries of one reader */
struct TempCompressCache
{
	TempCompressSpill *spill;
	int64		share;			/* counts only while there are entries */
	dclist_head entries;		/* in order of position; they do not overlap */
	TempCompressEntry *filling; /* allocated, but not yet among those */
	bool		jumped;			/* have they been read out of order? */

	TempCompressWindow *window;
	TempCompressEntry *current; /* what the window is in, or NULL */
	int64		entered;		/* the window's position when we last looked */
};

/* An entry can take a raw frame, and the header of the next, in one read. */
#define ENTRY_SIZE(len) \
	((int64) (offsetof(TempCompressEntry, frame) + TEMPCOMPRESS_RAW_HEADER + \
			  sizeof(TempCompressHeader)) + (len))

#define CACHE_ENTRY(node)	dlist_container(TempCompressEntry, cache_node, node)

static dclist_head all_entries; /* most recently used first */
static int64 total_cached = 0;	/* their size, beyond the shares */
static uint64 bytes_read = 0;	/* the clock by which they age */

static void
cache_cleanup(void *spill)
{
	dlist_mutable_iter iter;

	dclist_foreach_modify(iter, &all_entries)
	{
		if (dclist_container(TempCompressEntry, process_node, iter.cur)->cache->spill == spill)
			dclist_delete_from(&all_entries, iter.cur);
	}
	total_cached -= ((TempCompressSpill *) spill)->cached;
}

/*
 * Create a reader's part of the cache.  We keep its window in one of the
 * entries, and empty the window if we evict that.
 */
TempCompressCache *
tempcompress_cache_create(TempCompressSpill *spill, TempCompressWindow *window, Size share)
{
	TempCompressCache *cache = MemoryContextAllocZero(spill->context, sizeof(*cache));

	cache->spill = spill;
	cache->share = share;
	cache->window = window;

	if (spill->cache_callback.func == NULL)
	{
		spill->cache_callback.func = cache_cleanup;
		spill->cache_callback.arg = spill;
		MemoryContextRegisterResetCallback(spill->context, &spill->cache_callback);
	}

	return cache;
}

/*
 * Return the memory that the process's entries take, beyond their shares.
 */
int64
tempcompress_cache_size(void)
{
	return total_cached;
}

static int64
cache_room(void)
{
	return RESERVE + Max(tempcompress_memory_room(), 0) - total_cached;
}

/*
 * Return what an entry adds to total_cached.  It must not be in its list.
 */
static int64
entry_cost(const TempCompressEntry *entry)
{
	return ENTRY_SIZE(entry->end - entry->pos) -
		(dclist_is_empty(&entry->cache->entries) ? entry->cache->share : 0);
}

/*
 * Has an entry probably been abandoned?
 *
 * Read pointers take turns a row at a time, as do the tapes of a merge.  If
 * there is an entry for each, all are used before much is read from the others.
 */
static bool
entry_is_stale(const TempCompressEntry *entry, uint32 nentries)
{
	return bytes_read - entry->last_used > (uint64) (nentries - 1) * (COMPRESS_BLCKSZ / 2);
}

static void
entry_free(TempCompressEntry *entry)
{
	TempCompressCache *cache = entry->cache;

	if (entry == cache->current)
	{
		cache->current = NULL;
		cache->window->len = 0;
	}
	dclist_delete_from(&cache->entries, &entry->cache_node);
	dclist_delete_from(&all_entries, &entry->process_node);
	cache->spill->cached -= entry_cost(entry);
	total_cached -= entry_cost(entry);
	pfree(entry);
}

/*
 * Evict entries until "needed" bytes are free.
 *
 * We mostly take the least recently used.  But if readers take turns, that is
 * the next to be needed, and reloading it would evict the one after, and so on.
 * So before we take one that is still wanted, we look for one that is used up.
 */
static void
cache_evict(int64 needed, bool only_unwanted)
{
	bool		search = true;	/* false once none is used up */

	while (cache_room() < needed && !dclist_is_empty(&all_entries))
	{
		TempCompressEntry *victim = dclist_tail_element(TempCompressEntry, process_node, &all_entries);
		dlist_iter	iter;

		if (search && !victim->exhausted && !entry_is_stale(victim, dclist_count(&all_entries)))
		{
			if (only_unwanted)
				break;

			search = false;
			dlist_reverse_foreach(iter, &all_entries.dlist)
			{
				TempCompressEntry *entry = dclist_container(TempCompressEntry, process_node, iter.cur);

				if (entry->exhausted)
				{
					victim = entry;
					search = true;
					break;
				}
			}
		}
		entry_free(victim);
	}
}

/*
 * Give up what writers have taken from the budget.
 */
void
tempcompress_cache_shrink(void)
{
	cache_evict(0, false);
}

/*
 * Return the last entry that begins at or before "pos", or NULL.  Read pointers
 * tend to take turns in order, so we start from the current one.
 */
static TempCompressEntry *
cache_search(TempCompressCache *cache, int64 pos)
{
	dlist_node *end = &cache->entries.dlist.head;
	dlist_node *node;

	if (dclist_is_empty(&cache->entries))
		return NULL;

	node = cache->current ? &cache->current->cache_node : end->next;
	while (node->next != end && CACHE_ENTRY(node->next)->pos <= pos)
		node = node->next;
	while (node != end && CACHE_ENTRY(node)->pos > pos)
		node = node->prev;

	return node != end ? CACHE_ENTRY(node) : NULL;
}

static void
cache_enter(TempCompressCache *cache, TempCompressEntry *entry, int64 pos)
{
	cache->current = entry;
	cache->entered = cache->window->pos = pos;
	cache->window->data = entry->frame + TEMPCOMPRESS_RAW_HEADER + (pos - entry->pos);
	cache->window->len = entry->end - pos;
	entry->last_used = bytes_read;
	entry->exhausted = false;
}

/*
 * Move the window to "pos", if an entry has that.
 */
bool
tempcompress_cache_lookup(TempCompressCache *cache, int64 pos)
{
	TempCompressEntry *entry = cache->current;

	/* Account for what has been read through the window. */
	bytes_read += cache->window->pos - cache->entered;
	cache->entered = cache->window->pos;
	if (entry != NULL)
	{
		entry->last_used = bytes_read;
		entry->exhausted = cache->window->pos == entry->end;
	}
	if (pos != 0 && pos != cache->window->pos)
		cache->jumped = true;

	entry = cache_search(cache, pos);
	if (entry == NULL || pos >= entry->end)
		return false;

	dclist_move_head(&all_entries, &entry->process_node);
	cache_enter(cache, entry, pos);

	return true;
}

static TempCompressEntry *
entry_alloc(TempCompressCache *cache, int64 pos, size_t len)
{
	TempCompressEntry *entry = MemoryContextAlloc(cache->spill->context, ENTRY_SIZE(len));

	entry->cache = cache;
	entry->pos = pos;
	entry->end = pos + len;

	return entry;
}

/*
 * Return space for a frame, which the caller is to fill and then insert.
 *
 * First drop the entries that have been abandoned, and used-up blocks of the
 * same frame, lest they crowd out those in use.
 */
char *
tempcompress_cache_alloc(TempCompressCache *cache, int64 pos, size_t len)
{
	uint32		nentries = dclist_count(&cache->entries);
	dlist_mutable_iter iter;

	dclist_foreach_modify(iter, &cache->entries)
	{
		TempCompressEntry *entry = CACHE_ENTRY(iter.cur);

		if (!cache->jumped || entry_is_stale(entry, nentries) ||
			(entry->exhausted && entry->pos >= pos && entry->pos < pos + (int64) len))
			entry_free(entry);
	}

	/* There is one left over if the last frame could not be read. */
	if (cache->filling != NULL)
		pfree(cache->filling);
	cache->filling = NULL;
	cache->filling = entry_alloc(cache, pos, len);

	return cache->filling->frame;
}

/*
 * Add that frame, and move the window to "pos" in it.
 */
void
tempcompress_cache_insert(TempCompressCache *cache, int64 pos)
{
	TempCompressEntry *entry = cache->filling;
	TempCompressEntry *before;

	cache->entered = pos;
	cache->window->len = 0;
	cache_evict(entry_cost(entry), true);

	/*
	 * If there are too many readers for each to keep a frame, evicting one
	 * another's would have them decode a frame for every row.  It is better
	 * that each keep a block, and decode the frame a few times.
	 */
	if (cache_room() < entry_cost(entry) && entry->end - entry->pos > BLCKSZ &&
		!dclist_is_empty(&all_entries))
	{
		TempCompressEntry *whole = entry;
		int64		skip = TYPEALIGN_DOWN(BLCKSZ, pos - whole->pos);

		entry = entry_alloc(cache, whole->pos + skip, Min(whole->end - whole->pos - skip, BLCKSZ));
		memcpy(entry->frame + TEMPCOMPRESS_RAW_HEADER,
			   whole->frame + TEMPCOMPRESS_RAW_HEADER + skip, entry->end - entry->pos);
		pfree(whole);
	}
	cache->filling = NULL;

	/* A whole frame replaces any blocks of it. */
	while ((before = cache_search(cache, entry->end - 1)) != NULL && before->pos >= entry->pos)
		entry_free(before);

	cache->spill->cached += entry_cost(entry);
	total_cached += entry_cost(entry);
	if (before != NULL)
		dclist_insert_after(&cache->entries, &before->cache_node, &entry->cache_node);
	else
		dclist_push_head(&cache->entries, &entry->cache_node);
	cache_enter(cache, entry, pos);

	/* It joins the list last, so that it cannot be the one to go. */
	cache_evict(0, false);
	dclist_push_head(&all_entries, &entry->process_node);
}

void
tempcompress_cache_free(TempCompressCache *cache)
{
	while (!dclist_is_empty(&cache->entries))
		entry_free(dclist_head_element(TempCompressEntry, cache_node, &cache->entries));
	if (cache->filling != NULL)
		pfree(cache->filling);
	pfree(cache);
}
