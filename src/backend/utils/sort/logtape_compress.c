/*-------------------------------------------------------------------------
 *
 * logtape_compress.c
 *	  Compressed logical tapes.
 *
 * Compressing a tape's blocks would save no space, since they are all of one size.
 * Instead the tape is a stream of frames (see storage/tempcompress), whose stored
 * bytes are cut into blocks.  The set then needs fewer of them, and recycles them
 * as logtape.c does, lowest first.
 *
 * These blocks have no trailers, which would keep a frame from being moved in one
 * piece.  A list of extents in memory takes the place of the chain.  We allocate
 * and free blocks in runs, to keep that list short.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/utils/sort/logtape_compress.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "nodes/bitmapset.h"
#include "port/pg_crc32c.h"
#include "utils/logtape_compress.h"
#include "utils/memutils.h"

/* The most blocks that a tape allocates ahead, or frees at a time by choice */
#define MAX_RUN			128

/* A tape frees its blocks in at most this many runs. */
#define MAX_RUNS		1024

/* Consecutive blocks of a tape */
typedef struct TapeExtent
{
	int64		first;			/* counting the tape's own blocks */
	int64		blocknum;		/* where that one is in the file */
} TapeExtent;

typedef struct TapeBlockMap
{
	TapeExtent *extents;		/* each ends where the next begins */
	int64		nextents;
	int64		nblocks;		/* where the last one ends */
} TapeBlockMap;

/* A worker's file ends with this, and then the extents of its tape. */
typedef struct TapeDirectory
{
	pg_crc32c	checksum;		/* of the rest of the file */
	int64		nblocks;
	TempCompressStream stream;
	TapeExtent	extents[FLEXIBLE_ARRAY_MEMBER];
} TapeDirectory;

struct CompressedTapeSet
{
	TempCompressSpill *spill;
	TempCompressFile *file;
	bool		preallocate;
	int64		nblocks;		/* that have been allocated */
	int64		imported;		/* the size of workers' files */
	Bitmapset  *free;			/* of those blocks, if below INT_MAX */
	int			first_free;		/* there is none before this */
	dlist_head	tapes;
	int64		reserved;		/* see set_reserve() */
	bool		recycled;		/* has any tape freed its blocks? */
};

struct CompressedTape
{
	TempCompressCursor cursor;	/* has no writer after the write phase */
	TempCompressReader *reader; /* NULL before the first read */
	int64		pos;			/* counting uncompressed bytes */
	TempCompressStream stream;
	TapeBlockMap map;
	CompressedTapeSet *set;
	size_t		buffer_size;	/* that it may read with */
	bool		consuming;		/* are blocks freed as they are read? */
	int64		nreleased;		/* blocks that have been */
	dlist_node	node;			/* in the set's tapes */
};

static bool set_shrink(void *owner, TempCompressLevel level);

/*
 * Keep compressed tapes in a BufFile, which may be "shared" with other processes.
 */
CompressedTapeSet *
CompressedTapeSetCreate(BufFile *file, bool preallocate, bool shared)
{
	CompressedTapeSet *set = palloc0_object(CompressedTapeSet);

	set->spill = tempcompress_spill_create(CurrentMemoryContext, temp_file_compression);
	set->file = tempcompress_file_open(file);
	set->preallocate = preallocate;
	tempcompress_file_set_spill(set->file, set->spill, 0);
	if (shared)
		tempcompress_space_set_shared(set->spill);
	tempcompress_file_set_shrinker(set->file, set_shrink, set);

	return set;
}

void
CompressedTapeSetClose(CompressedTapeSet *set)
{
	tempcompress_file_close(set->file);
	tempcompress_spill_free(set->spill);
	bms_free(set->free);
	pfree(set);
}

TempCompressSpill *
CompressedTapeSetSpill(CompressedTapeSet *set)
{
	return set->spill;
}

/*
 * Return the most blocks that the file has had.
 */
int64
CompressedTapeSetBlocks(CompressedTapeSet *set)
{
	return (tempcompress_file_peak(set->file) + set->imported + BLCKSZ - 1) / BLCKSZ;
}

static int64
set_get_block(CompressedTapeSet *set)
{
	if (bms_is_empty(set->free))
		return set->nblocks++;

	set->first_free = bms_next_member(set->free, set->first_free - 1);
	set->free = bms_del_member(set->free, set->first_free);

	return set->first_free;
}

static void
set_free_block(CompressedTapeSet *set, int64 blocknum)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(GetMemoryChunkContext(set));

	if (blocknum < INT_MAX)
		set->free = bms_add_member(set->free, blocknum);
	set->first_free = Min(set->first_free, blocknum);
	MemoryContextSwitchTo(oldcontext);
}

/*
 * Preallocated blocks count against temp_file_limit once a later one is written.
 */
static void
set_reserve(CompressedTapeSet *set)
{
	int64		size = set->nblocks * BLCKSZ - tempcompress_file_size(set->file);

	tempcompress_spill_reserve(set->spill, size - set->reserved);
	set->reserved = size;
}

/*
 * End the file at a block boundary, so that the next block leaves no hole.
 */
static void
set_fill_last_block(CompressedTapeSet *set)
{
	static PGAlignedBlock zeroes;
	int64		size = tempcompress_file_size(set->file);

	tempcompress_file_transfer(set->file, zeroes.data, TYPEALIGN64(BLCKSZ, size) - size, size, true);
	set_reserve(set);
}

/*
 * Add a block to the end of a map for a tape.
 */
static void
map_add_block(CompressedTape *tape, TapeBlockMap *map, int64 blocknum)
{
	int64		n = map->nextents;

	if (n == 0 ||
		blocknum - map->extents[n - 1].blocknum != map->nblocks - map->extents[n - 1].first)
	{
		/* The array doubles whenever its length is a power of two. */
		if (map->extents == NULL)
			map->extents = MemoryContextAlloc(GetMemoryChunkContext(tape), sizeof(TapeExtent));
		else if (n > 0 && (n & (n - 1)) == 0)
			map->extents = repalloc_array(map->extents, TapeExtent, 2 * n);
		map->extents[n].first = map->nblocks;
		map->extents[n].blocknum = blocknum;
		map->nextents++;
	}
	map->nblocks++;
}

/*
 * Return the place in the file of one of a tape's stored bytes.  If "len" is
 * given, reduce it to the number that follow that one there.
 */
static int64
tape_map(CompressedTape *tape, int64 offset, size_t *len)
{
	TapeExtent *extents = tape->map.extents;
	int64		low = 0;
	int64		high = tape->map.nextents;

	Assert(high > 0);

	while (high - low > 1)
	{
		int64		middle = low + (high - low) / 2;

		if (extents[middle].first * BLCKSZ <= offset)
			low = middle;
		else
			high = middle;
	}

	if (len != NULL && high < tape->map.nextents)
		*len = Min((int64) *len, extents[high].first * BLCKSZ - offset);

	return (extents[low].blocknum - extents[low].first) * BLCKSZ + offset;
}

#define tape_map_block(tape, n) (tape_map(tape, (n) * BLCKSZ, NULL) / BLCKSZ)

/*
 * Free those of a tape's first "nblocks" blocks that aren't free yet.
 */
static void
tape_release(CompressedTape *tape, int64 nblocks)
{
	for (; tape->nreleased < nblocks; tape->nreleased++)
		set_free_block(tape->set, tape_map_block(tape, tape->nreleased));
}

/*
 * Free the blocks past its end.
 */
static void
tape_trim(CompressedTape *tape)
{
	TapeBlockMap *map = &tape->map;
	int64		end = tape->stream.end.offset;

	end += tape->stream.gap;
	while ((map->nblocks - 1) * BLCKSZ >= end)
	{
		set_free_block(tape->set, tape_map_block(tape, map->nblocks - 1));
		if (--map->nblocks == map->extents[map->nextents - 1].first)
			map->nextents--;
	}
}

static size_t
tape_transfer(CompressedTape *tape, char *ptr, size_t len, int64 offset, bool write)
{
	size_t		done = 0;

	while (done < len)
	{
		size_t		n = len - done;
		int64		where = tape_map(tape, offset + done, &n);
		size_t		moved = tempcompress_file_transfer(tape->set->file, ptr + done, n, where, write);

		done += moved;
		if (moved < n)
			break;
	}

	return done;
}

static void
storage_write(void *owner, const char *src, size_t len, int64 offset)
{
	CompressedTape *tape = owner;
	CompressedTapeSet *set = tape->set;

	while (tape->map.nblocks * BLCKSZ < offset + (int64) len)
	{
		/*
		 * Blocks that are never used still take up space, which would undo
		 * much of what compression saves.  Keep them to a small fraction, in
		 * units that leave raw frames aligned.
		 */
		int64		run = set->preallocate ? Min(tape->map.nblocks / 8, MAX_RUN) : 0;

		for (run = Max(run - run % (COMPRESS_BLCKSZ / BLCKSZ), 1); run > 0; run--)
			map_add_block(tape, &tape->map, set_get_block(set));
	}

	tape_transfer(tape, unconstify(char *, src), len, offset, true);
	set_reserve(set);
}

static size_t
storage_read(void *owner, char *dst, size_t len, int64 offset)
{
	CompressedTape *tape = owner;
	int64		nconsumed = (offset + (int64) len - TEMPCOMPRESS_LOOKAHEAD) / BLCKSZ;
	int64		run = Min(tape->buffer_size / BLCKSZ, MAX_RUN);

	len = tape_transfer(tape, dst, len, offset, false);

	/*
	 * The output of a merge goes where its inputs were.  Free a buffer's
	 * worth at a time, or it would be scattered.  Meanwhile the file grows,
	 * so hold back no more than a part of what compression has saved.
	 */
	run = Min(run, (tape->stream.end.pos - tape->stream.end.offset) / (4 * BLCKSZ));
	run = Max(run, tape->map.nblocks / MAX_RUNS + 1);
	if (tape->consuming && nconsumed - tape->nreleased >= run)
		tape_release(tape, nconsumed);

	return len;
}

static const char *
storage_locate(void *owner, int64 *offset)
{
	CompressedTape *tape = owner;

	if (tape->map.nextents > 0)
		*offset = tape_map(tape, *offset, NULL);

	return tempcompress_file_locate(tape->set->file, offset);
}

static void
storage_prefetch(void *owner, int64 offset, int64 len)
{
	CompressedTape *tape = owner;

	for (int64 end = offset + len; offset < end;)
	{
		size_t		n = end - offset;
		int64		where = tape_map(tape, offset, &n);

		tempcompress_file_prefetch(tape->set->file, where, n);
		offset += n;
	}
}

/*
 * Once blocks are used again, the file's size says nothing about the data that
 * has been through it.
 */
static void
storage_count(void *owner, int64 raw_bytes)
{
	CompressedTapeSet *set = ((CompressedTape *) owner)->set;

	tempcompress_file_count(set->file, set->recycled ? -1 : raw_bytes);
}

static const TempCompressStorage storage = {
	.read = storage_read,
	.write = storage_write,
	.locate = storage_locate,
	.prefetch = storage_prefetch,
	.count = storage_count,
	.interleaved = true,
};

CompressedTape *
CompressedTapeCreate(CompressedTapeSet *set)
{
	CompressedTape *tape = palloc0_object(CompressedTape);

	tape->set = set;
	tempcompress_writer_create(set->spill, &tape->stream, &tape->cursor, &storage, tape, BLCKSZ);
	dlist_push_tail(&set->tapes, &tape->node);

	return tape;
}

void
CompressedTapeClose(CompressedTape *tape)
{
	tape_release(tape, tape->map.nblocks);
	if (!dlist_node_is_detached(&tape->node))
		dlist_delete(&tape->node);
	tempcompress_file_changed(tape->set->file);

	if (tape->cursor.writer != NULL)
		tempcompress_writer_free(tape->cursor.writer);
	if (tape->reader != NULL)
		tempcompress_reader_free(tape->reader);
	if (tape->map.extents != NULL)
		pfree(tape->map.extents);
	pfree(tape);
}

void
CompressedTapeWrite(CompressedTape *tape, const void *ptr, size_t size)
{
	tape->pos += size;
	tempcompress_write(&tape->cursor, ptr, size);
}

/*
 * Finish writing, if need be, and go back to the start.
 */
void
CompressedTapeRewind(CompressedTape *tape, size_t buffer_size)
{
	if (tape->cursor.writer != NULL)
	{
		tempcompress_writer_flush(tape->cursor.writer);
		tempcompress_writer_free(tape->cursor.writer);
		tape_trim(tape);
		set_fill_last_block(tape->set);
	}
	tape->pos = 0;
	tape->buffer_size = buffer_size;
}

/*
 * Point *data at the next piece of a tape that is read once, and return its size,
 * or 0 at the end.  "recycle" says whether to free the blocks that have been read.
 */
size_t
CompressedTapeNext(CompressedTape *tape, char **data, bool recycle)
{
	size_t		size;

	if (tape->reader == NULL)
	{
		tape->reader = tempcompress_reader_create(GetMemoryChunkContext(tape), &tape->stream, &storage, tape);
		tape->consuming = recycle;
		if (recycle)
			tempcompress_space_set_recycling(tape->set->spill);
		tape->set->recycled |= recycle;

		/*
		 * In a merge, an uncompressed tape reads buffer_size bytes at a time,
		 * so that the disk need not seek for each block.  The kernel does
		 * that for us.
		 */
		if (tape->buffer_size > BLCKSZ)
			tempcompress_reader_prefetch(tape->reader, tape->buffer_size);
	}
	size = tempcompress_read_frame(tape->reader, tape->pos, (const char **) data);
	tape->pos += size;

	return size;
}

/*
 * Read from a frozen tape.
 */
size_t
CompressedTapeRead(CompressedTape *tape, void *ptr, size_t size)
{
	if (unlikely(tape->reader == NULL))
	{
		tape->reader = tempcompress_reader_create(GetMemoryChunkContext(tape), &tape->stream, &storage, tape);
		tempcompress_reader_use_cache(tape->reader, tape->set->spill, BLCKSZ);
	}
	size = tempcompress_read(tape->reader, tape->pos, ptr, size);
	tape->pos += size;

	return size;
}

int64
CompressedTapeTell(CompressedTape *tape)
{
	return tape->pos;
}

void
CompressedTapeSeek(CompressedTape *tape, int64 pos)
{
	if (pos < 0 || pos > tape->stream.end.pos)
		elog(ERROR, "invalid tape seek position");
	tape->pos = pos;
}

static pg_crc32c
directory_checksum(TapeDirectory *directory, size_t size)
{
	pg_crc32c	crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, &directory->nblocks, size - offsetof(TapeDirectory, nblocks));
	FIN_CRC32C(crc);

	return crc;
}

/*
 * Make a worker's frozen tape ready for the leader, and return a handle for it.
 * The map can be too large for shared memory, so it goes in the file.
 */
int64
CompressedTapeExport(CompressedTape *tape)
{
	CompressedTapeSet *set = tape->set;
	size_t		size = offsetof(TapeDirectory, extents) + tape->map.nextents * sizeof(TapeExtent);
	TapeDirectory *directory = palloc0(size);
	int64		offset = tempcompress_file_size(set->file);

	/* From now on, no block can move. */
	tempcompress_file_finish(set->file);

	directory->nblocks = tape->map.nblocks;
	directory->stream = tape->stream;
	for (int64 i = 0; i < tape->map.nextents; i++)
		directory->extents[i] = tape->map.extents[i];
	directory->checksum = directory_checksum(directory, size);
	tempcompress_file_transfer(set->file, (char *) directory, size, offset, true);
	pfree(directory);

	return -2 - (int64) size;
}

/*
 * Read such a tape, whose file is now at "first_block" in that of the set.
 */
CompressedTape *
CompressedTapeImport(CompressedTapeSet *set, int64 handle, int64 first_block, int64 file_size)
{
	CompressedTape *tape = palloc0_object(CompressedTape);
	size_t		size = -2 - handle;
	TapeDirectory *directory = palloc(size);
	int64		offset = first_block * BLCKSZ + Max(file_size - (int64) size, 0);

	if (tempcompress_file_transfer(set->file, (char *) directory, size, offset, false) < size ||
		!EQ_CRC32C(directory->checksum, directory_checksum(directory, size)))
	{
		const char *path = tempcompress_file_locate(set->file, &offset);

		tempcompress_report_damage(path, offset, "The tape's checksum does not match.");
	}

	tape->set = set;
	tape->stream = directory->stream;
	tape->map.nblocks = directory->nblocks;
	tape->map.nextents = (size - offsetof(TapeDirectory, extents)) / sizeof(TapeExtent);
	tape->map.extents = palloc_array(TapeExtent, tape->map.nextents);
	for (int64 i = 0; i < tape->map.nextents; i++)
	{
		tape->map.extents[i] = directory->extents[i];
		tape->map.extents[i].blocknum += first_block;
	}
	pfree(directory);

	/* The leader cannot write, so has no use for free blocks. */
	tape->nreleased = tape->map.nblocks;
	set->imported += file_size;
	tempcompress_file_finish(set->file);

	return tape;
}

/*
 * Move the "nused" blocks that are in use to the front of the file, and cut off
 * the rest.  Returns false if we had to stop for an interrupt.
 */
static bool
set_compact(CompressedTapeSet *set, int64 nused)
{
	bool		complete = true;
	dlist_iter	iter;

	/* A tape keeps its map until the new one is whole, in case of an error. */
	dlist_foreach(iter, &set->tapes)
	{
		CompressedTape *tape = dlist_container(CompressedTape, node, iter.cur);
		TapeBlockMap map = {.nblocks = tape->nreleased};
		int64		nmoved = 0; /* no block from there on has been */

		if (tape->nreleased == tape->map.nblocks)
			continue;
		while (map.nblocks < tape->map.nblocks)
		{
			int64		blocknum = tape_map_block(tape, map.nblocks);

			if (blocknum >= nused && (!complete || TEMPCOMPRESS_INTERRUPTED()))
				complete = false;
			else if (blocknum >= nused)
			{
				PGAlignedBlock block;
				size_t		len;

				len = tempcompress_file_transfer(set->file, block.data, BLCKSZ, blocknum * BLCKSZ, false);
				blocknum = set_get_block(set);
				tempcompress_file_transfer(set->file, block.data, len, blocknum * BLCKSZ, true);
				nmoved = map.nblocks + 1;
			}
			map_add_block(tape, &map, blocknum);
		}

		for (int64 i = tape->nreleased; i < nmoved; i++)
		{
			if (tape_map_block(tape, i) >= nused)
				set_free_block(set, tape_map_block(tape, i));
		}
		pfree(tape->map.extents);
		tape->map = map;
	}

	if (complete)
	{
		bms_free(set->free);
		set->free = NULL;
		set->nblocks = nused;
		tempcompress_file_truncate(set->file, nused * BLCKSZ);
		set_reserve(set);
	}

	return complete;
}

/*
 * Make a set's file smaller.  Free blocks would do for its own tapes, but it may
 * be another file that needs the room.
 */
static bool
set_shrink(void *owner, TempCompressLevel level)
{
	CompressedTapeSet *set = owner;
	int64		goal = TEMPCOMPRESS_GOAL(set->nblocks * BLCKSZ);
	int64		nused;
	bool		done = true;
	dlist_iter	iter;

	dlist_foreach(iter, &set->tapes)
	{
		CompressedTape *tape = dlist_container(CompressedTape, node, iter.cur);

		/* A tape that is being consumed frees its blocks anyway. */
		if (done && !tape->consuming)
		{
			done = tempcompress_take_back(set->spill, &tape->stream, level, &goal,
										  tape->cursor.writer, tape->reader, &storage, tape);
			tape_trim(tape);
		}
	}

	/* Going over all the blocks is worth it only for a good share of them. */
	nused = set->nblocks - bms_num_members(set->free);
	return (nused + nused / 16 >= set->nblocks || set_compact(set, nused)) && done;
}
