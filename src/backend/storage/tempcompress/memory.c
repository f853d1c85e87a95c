/*-------------------------------------------------------------------------
 *
 * memory.c
 *	  The process's budget for write buffers and decoded frames.
 *
 * Nothing limits the number of temporary files that a query has open, and the
 * executor's sizing decisions assume about BLCKSZ bytes for each.  We do not
 * want those decisions to depend on compression.  So each stream has a "share",
 * the memory that its owner would have used without us, and only the excess
 * over that is charged to the budget.  A stream that takes less than its share
 * leaves the rest to others.
 *
 * When the budget runs out, writers make smaller frames and readers keep only
 * a part of each frame.  That costs time and space, but never fails.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/memory.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/tempcompress_internal.h"
#include "utils/memutils.h"

/*
 * The budget, and how much of it writers may take.  With the workspaces it
 * comes to 4MB by default, and lets a hundred readers keep a frame each.
 */
#define BUDGET				(448 * (int64) BLCKSZ)
#define WRITE_BUDGET		(384 * (int64) BLCKSZ)

/* A spill whose write buffers take no more than this can keep them when idle. */
#define IDLE_BUFFERS		(64 * (int64) BLCKSZ)

/* An entry can take a raw frame, and the header of the next, in one read. */
#define ENTRY_SIZE(len) \
	(offsetof(TempCompressEntry, frame) + TEMPCOMPRESS_RAW_HEADER + (len) + \
	 sizeof(TempCompressHeader))

#define STREAM_ENTRY(node)	dlist_container(TempCompressEntry, stream_node, node)

TempCompressProcess tempcompress_process;

static TempCompressProcess *const process = &tempcompress_process;

static int64 write_room(void);
static int64 cache_room(void);
static uint32 buffer_choose_size(int64 share, int64 room);
static void buffer_resize(TempCompressStream *stream, TempCompressBuffer *buffer,
						  uint32 size, uint32 share);
static bool entry_is_stale(const TempCompressEntry *entry, uint32 nentries);
static void entry_free(TempCompressEntry *entry);
static TempCompressEntry *cache_find_exhausted(void);
static void cache_shrink(bool only_unwanted, int64 needed);
static TempCompressEntry *cache_search(TempCompressStream *stream, int64 pos);


/*
 * Return at least "size" bytes of one of the process's workspaces.  What it
 * held before may be lost.
 */
void *
tempcompress_scratch(TempCompressScratch which, size_t size)
{
	if (size > process->scratch_size[which])
	{
		void	   *larger;

		if (process->context == NULL)
			process->context = AllocSetContextCreate(TopMemoryContext,
													 "temporary file compression",
													 ALLOCSET_SMALL_SIZES);

		/* Round up, to avoid growing in many small steps. */
		size = TYPEALIGN(4096, size);
		larger = MemoryContextAlloc(process->context, size);
		if (process->scratch[which] != NULL)
			pfree(process->scratch[which]);
		process->scratch[which] = larger;
		process->scratch_size[which] = size;
	}

	return process->scratch[which];
}

/*
 * Enlarge the budget for as long as a spill lasts.  An operation that has
 * filled a large hash table can spare a fraction of that for its many files.
 */
void
tempcompress_spill_allow_memory(TempCompressSpill *spill, Size size)
{
	process->allowance += (int64) size - spill->allowance;
	spill->allowance = size;
}

static int64
write_room(void)
{
	return WRITE_BUDGET + process->allowance - process->write_excess;
}

/* Writers come first, but cannot take it all. */
static int64
cache_room(void)
{
	return BUDGET - WRITE_BUDGET + Max(write_room(), 0) - process->read_excess;
}

/*
 * Return the largest size of buffer that we can afford, or 0.
 */
static uint32
buffer_choose_size(int64 share, int64 room)
{
	for (uint32 size = COMPRESS_BLCKSZ; size >= BLCKSZ; size /= 2)
	{
		if (size <= share + Max(room, 0))
			return size;
	}

	return 0;
}

/*
 * Allocate, reallocate or free a write buffer, and do the accounting.
 */
static void
buffer_resize(TempCompressStream *stream, TempCompressBuffer *buffer,
			  uint32 size, uint32 share)
{
	TempCompressSpill *spill = stream->spill;
	int64		growth = (int64) size - buffer->size;
	int64		excess = growth - ((int64) share - buffer->share);

	if (growth != 0)
	{
		char	   *data = size > 0 ? MemoryContextAlloc(spill->context, size) : NULL;

		if (buffer->data != NULL)
			pfree(buffer->data);
		buffer->data = data;
	}
	buffer->size = size;
	buffer->share = share;
	buffer->used = 0;

	process->write_excess += excess;
	spill->buffered += growth;
	spill->excess += excess;
	spill->peak_excess = Max(spill->peak_excess, spill->excess);

	if (size > 0 && dlist_node_is_detached(&stream->writer_node))
		dlist_push_tail(&spill->writers, &stream->writer_node);
	if (growth > 0)
		cache_shrink(false, 0);
}

/*
 * Give a stream a tail buffer, of the size that we can now afford.  If it has
 * one, that must be empty.
 */
void
tempcompress_tail_alloc(TempCompressStream *stream)
{
	TempCompressBuffer *tail = &stream->tail;
	uint32		share = stream->write_share - stream->gather.share;
	uint32		size;

	Assert(tail->used == 0);

	if (stream->frame_size > 0)
		size = TEMPCOMPRESS_RAW_HEADER + stream->frame_size;
	else
		size = Max(buffer_choose_size(share, write_room() + tail->size - tail->share),
				   BLCKSZ);

	buffer_resize(stream, tail, size, share);
}

/*
 * Try to give a stream a gather buffer.  Large frames matter more, so this
 * leaves half of the budget to tails.
 */
void
tempcompress_gather_alloc(TempCompressStream *stream)
{
	uint32		share = stream->write_share - stream->tail.share;
	uint32		size = buffer_choose_size(share, write_room() - WRITE_BUDGET / 2);

	Assert(stream->gather.data == NULL);

	if (size > 0)
		buffer_resize(stream, &stream->gather, size, share);
}

/*
 * Free a stream's write buffers, along with anything that is in them.
 */
void
tempcompress_buffers_free(TempCompressStream *stream)
{
	if (dlist_node_is_detached(&stream->writer_node))
		return;

	buffer_resize(stream, &stream->tail, 0, 0);
	buffer_resize(stream, &stream->gather, 0, 0);
	dlist_delete_thoroughly(&stream->writer_node);
}

/*
 * Should an idle spill give up its write buffers?
 */
bool
tempcompress_buffers_scarce(TempCompressSpill *spill)
{
	return spill->buffered > IDLE_BUFFERS || write_room() < WRITE_BUDGET / 2;
}

/*
 * Has an entry probably been abandoned?
 *
 * A tuplestore's read pointers take turns a row at a time, as do the tapes of
 * a merge.  If there is an entry for each, every one of them is used before
 * much has been read from the others.
 */
static bool
entry_is_stale(const TempCompressEntry *entry, uint32 nentries)
{
	return process->bytes_read - entry->last_used >
		(uint64) (nentries - 1) * (COMPRESS_BLCKSZ / 2);
}

static void
entry_free(TempCompressEntry *entry)
{
	TempCompressStream *stream = entry->stream;

	if (entry == stream->current)
	{
		tempcompress_stream_settle(stream);
		stream->current = NULL;
	}

	dclist_delete_from(&stream->entries, &entry->stream_node);
	if (!dlist_node_is_detached(&entry->cache_node))
		dclist_delete_from(&process->cache, &entry->cache_node);

	process->read_excess -= ENTRY_SIZE(entry->len);
	if (dclist_is_empty(&stream->entries))
		process->read_excess += stream->read_share;
	pfree(entry);
}

/*
 * Return the least recently used entry that was read to its end, or NULL.
 */
static TempCompressEntry *
cache_find_exhausted(void)
{
	dlist_iter	iter;

	dlist_reverse_foreach(iter, &process->cache.dlist)
	{
		TempCompressEntry *entry = dclist_container(TempCompressEntry, cache_node, iter.cur);

		if (entry->exhausted)
			return entry;
	}

	return NULL;
}

/*
 * Evict entries until there is room.
 *
 * We mostly take the least recently used.  But if readers take turns, that is
 * the next to be needed, and reloading it would evict the one after, and so on.
 * So before we take one that is still wanted, we look for one that is used up.
 */
static void
cache_shrink(bool only_unwanted, int64 needed)
{
	bool		search = true;	/* false once none is used up */

	while (cache_room() < needed && !dclist_is_empty(&process->cache))
	{
		TempCompressEntry *victim = dclist_tail_element(TempCompressEntry, cache_node,
														&process->cache);

		if (!victim->exhausted &&
			!entry_is_stale(victim, dclist_count(&process->cache)))
		{
			TempCompressEntry *exhausted;

			if (only_unwanted)
				break;
			if (search && (exhausted = cache_find_exhausted()) != NULL)
				victim = exhausted;
			else
				search = false;
		}
		entry_free(victim);
	}
}

/*
 * Return the last of a stream's entries that begins at or before "pos", or
 * NULL.  Readers tend to take turns in order, so we start from the current one.
 */
static TempCompressEntry *
cache_search(TempCompressStream *stream, int64 pos)
{
	dlist_node *end = &stream->entries.dlist.head;
	dlist_node *node;

	if (dclist_is_empty(&stream->entries))
		return NULL;

	node = stream->current ? &stream->current->stream_node : end->next;
	while (node->next != end && STREAM_ENTRY(node->next)->pos <= pos)
		node = node->next;
	while (node != end && STREAM_ENTRY(node)->pos > pos)
		node = node->prev;

	return node != end ? STREAM_ENTRY(node) : NULL;
}

/*
 * Return the entry that covers a stream's position, or NULL.
 */
TempCompressEntry *
tempcompress_cache_lookup(TempCompressStream *stream)
{
	TempCompressEntry *entry = cache_search(stream, stream->pos);

	if (entry == NULL || stream->pos >= entry->pos + entry->len)
		return NULL;

	stream->current = entry;
	if (!dlist_node_is_detached(&entry->cache_node))
		dclist_move_head(&process->cache, &entry->cache_node);

	return entry;
}

/*
 * Allocate an entry, for the caller to fill and then insert.
 *
 * First drop those that the stream has abandoned.  So its entries come to
 * match its readers in number, without anyone having to declare them.  Also
 * drop used-up blocks of the same frame, lest they crowd out those in use.
 */
TempCompressEntry *
tempcompress_cache_alloc(TempCompressStream *stream, int64 pos, size_t len)
{
	uint32		nentries = dclist_count(&stream->entries);
	dlist_mutable_iter iter;
	TempCompressEntry *entry;

	dclist_foreach_modify(iter, &stream->entries)
	{
		entry = STREAM_ENTRY(iter.cur);
		if (!stream->jumped || entry_is_stale(entry, nentries) ||
			(entry->exhausted && entry->pos >= pos && entry->pos < pos + (int64) len))
			entry_free(entry);
	}

	entry = MemoryContextAlloc(stream->spill->context, ENTRY_SIZE(len));
	entry->stream = stream;
	dlist_node_init(&entry->cache_node);
	entry->pos = pos;
	entry->len = len;
	entry->exhausted = false;

	return entry;
}

/*
 * Add an entry that covers its stream's position.  Returns that entry, or a
 * smaller one that has taken its place.
 */
TempCompressEntry *
tempcompress_cache_insert(TempCompressEntry *entry)
{
	TempCompressStream *stream = entry->stream;
	int64		share = dclist_is_empty(&stream->entries) ? stream->read_share : 0;
	TempCompressEntry *before;

	cache_shrink(true, ENTRY_SIZE(entry->len) - share);

	/*
	 * If there are too many readers for each to keep a frame, evicting one
	 * another's would have them decode a frame for every row.  It is better
	 * that each keep a block, and decode the frame a few times.
	 */
	if (cache_room() < (int64) ENTRY_SIZE(entry->len) - share &&
		entry->len > BLCKSZ && !stream->read_once &&
		!dclist_is_empty(&process->cache))
	{
		TempCompressEntry *whole = entry;
		uint32		skip = TYPEALIGN_DOWN(BLCKSZ, stream->pos - whole->pos);

		entry = tempcompress_cache_alloc(stream, whole->pos + skip,
										 Min(whole->len - skip, BLCKSZ));
		memcpy(entry->frame + TEMPCOMPRESS_RAW_HEADER,
			   whole->frame + TEMPCOMPRESS_RAW_HEADER + skip, entry->len);
		pfree(whole);
	}

	/* A whole frame replaces any blocks of it. */
	while ((before = cache_search(stream, entry->pos + entry->len - 1)) != NULL &&
		   before->pos >= entry->pos)
		entry_free(before);

	process->read_excess += ENTRY_SIZE(entry->len);
	if (dclist_is_empty(&stream->entries))
		process->read_excess -= stream->read_share;
	if (before != NULL)
		dclist_insert_after(&stream->entries, &before->stream_node, &entry->stream_node);
	else
		dclist_push_head(&stream->entries, &entry->stream_node);
	stream->current = entry;
	entry->last_used = process->bytes_read;
	cache_shrink(false, 0);

	/* What cannot be read again must not be evicted. */
	if (!stream->read_once)
		dclist_push_head(&process->cache, &entry->cache_node);

	return entry;
}

/*
 * Free all of a stream's entries.
 */
void
tempcompress_cache_forget(TempCompressStream *stream)
{
	while (!dclist_is_empty(&stream->entries))
		entry_free(dclist_head_element(TempCompressEntry, stream_node, &stream->entries));
}
