/*-------------------------------------------------------------------------
 *
 * limit.c
 *	  Making room under temp_file_limit.
 *
 * We cannot know how much a query will spill, so "auto" stores what is quickest.
 * If the process then comes to its limit, the owners of its files are asked to
 * shrink them, one after the other, until there is room: with the fast codec,
 * and with the best if that is not enough.  The frames that follow get that
 * codec at once.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/limit.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/tempcompress_auto.h"
#include "utils/guc.h"

/* We begin this much before the limit, so that we can stop for a cancel. */
#define MARGIN		(2 * COMPRESS_BLCKSZ)

/* The files of one spill */
struct TempCompressLimit
{
	TempCompressLevel level;	/* what the limit has come to require of them */
	int			limit;			/* the setting at the time */
	dlist_head	changed;		/* those that may not have had it yet */
	dlist_head	shrunk;			/* those that have */
	dlist_node	node;			/* in "candidates", or detached */
	MemoryContextCallback callback;
};

struct TempCompressLimitFile
{
	TempCompressLimit *files;
	dlist_node	node;			/* in one of its lists */
	File		file;
	uint64		serial;
	TempCompressShrinker shrink;
	void	   *owner;
};

/* The spills that may have space to give, last written first */
static dlist_head candidates = DLIST_STATIC_INIT(candidates);

static void
limit_withdraw(void *arg)
{
	TempCompressLimit *files = arg;

	if (!dlist_node_is_detached(&files->node))
		dlist_delete_thoroughly(&files->node);
}

TempCompressLimit *
tempcompress_limit_create(MemoryContext context)
{
	TempCompressLimit *files = MemoryContextAllocZero(context, sizeof(*files));

	files->callback.func = limit_withdraw;
	files->callback.arg = files;
	MemoryContextRegisterResetCallback(context, &files->callback);

	return files;
}

/*
 * Say how one of a spill's files can be made smaller.  Returns NULL if that
 * will never be wanted, which the next two functions accept.
 *
 * "shrink" can be called whenever this process writes to a temporary file.  It
 * is not called once "file" has been closed: after an error, that can be long
 * before the owner's memory is freed.
 */
TempCompressLimitFile *
tempcompress_limit_register(TempCompressSpill *spill, File file,
							TempCompressShrinker shrink, void *owner)
{
	TempCompressLimitFile *entry;

	if (spill->limit == NULL)
		return NULL;

	entry = MemoryContextAlloc(spill->context, sizeof(*entry));
	entry->files = spill->limit;
	entry->file = file;
	entry->serial = FileGetSerial(file);
	entry->shrink = shrink;
	entry->owner = owner;
	dlist_push_head(&entry->files->shrunk, &entry->node);

	return entry;
}

static void
file_move(TempCompressLimitFile *entry, dlist_head *list)
{
	dlist_delete(&entry->node);
	dlist_push_head(list, &entry->node);
}

/*
 * Announce that a file has changed, and so may have space to give.
 */
void
tempcompress_limit_changed(TempCompressLimitFile *entry)
{
	if (entry == NULL)
		return;

	file_move(entry, &entry->files->changed);
	limit_withdraw(entry->files);
	dlist_push_head(&candidates, &entry->files->node);
}

void
tempcompress_limit_unregister(TempCompressLimitFile *entry)
{
	if (entry == NULL)
		return;

	dlist_delete(&entry->node);
	pfree(entry);
}

/*
 * Shrink one of a spill's files, or as much of it as its owner sees fit.  Returns
 * false if there is none left.
 */
static bool
limit_shrink(TempCompressLimit *files)
{
	TempCompressLimitFile *entry;

	if (dlist_is_empty(&files->changed))
		return false;

	/* Move it first, so that a file that we cannot read fails only once. */
	entry = dlist_head_element(TempCompressLimitFile, node, &files->changed);
	file_move(entry, &files->shrunk);
	if (FileGetSerial(entry->file) == entry->serial)
		file_move(entry, entry->shrink(entry->owner, files->level) ? &files->shrunk : &files->changed);

	return true;
}

static void
limit_require(TempCompressLimit *files, TempCompressLevel level)
{
	if (files->level >= level && files->limit == temp_file_limit)
		return;

	elog(DEBUG1, "temporary files are short of room, reason: limit");
	tempcompress_usage_reason(TEMPCOMPRESS_REASON_LIMIT);
	files->level = level;
	files->limit = temp_file_limit;
	while (!dlist_is_empty(&files->shrunk))
		dlist_push_tail(&files->changed, dlist_pop_head_node(&files->shrunk));
}

/*
 * Could "len" more bytes take the process past its limit?  Tapes round them up.
 */
static bool
limit_is_near(size_t len)
{
	return temp_file_limit >= 0 &&
		(int64) (GetTemporaryFilesSize() + len + 2 * BLCKSZ) + tempcompress_reserved_space() >
		temp_file_limit * (int64) 1024;
}

/*
 * Shrink a spill's files until there is room for "len" bytes.  Returns false if
 * that is not enough.
 */
static bool
limit_take_from(TempCompressLimit *files, TempCompressLevel level, size_t len)
{
	limit_require(files, level);

	while (limit_is_near(len + MARGIN))
	{
		/*
		 * Our caller may be in the middle of a record.  So leave an interrupt
		 * to it, unless there is no room for it to get that far.
		 */
		if (TEMPCOMPRESS_INTERRUPTED() && !limit_is_near(len))
			break;
		CHECK_FOR_INTERRUPTS();

		if (!limit_shrink(files))
		{
			if (files->level == TEMPCOMPRESS_BEST)
				limit_withdraw(files);
			return false;
		}
	}

	return true;
}

/*
 * Make room, if we can, for "len" more bytes in any temporary file.  No frame may
 * be under way.  If they are for a spill of "auto", pass its files; the result is
 * then how hard it must try with them.
 */
TempCompressLevel
tempcompress_limit_make_room(TempCompressLimit *own, size_t len)
{
	bool		done = !limit_is_near(len + MARGIN);

	for (TempCompressLevel level = TEMPCOMPRESS_FAST; !done && level <= TEMPCOMPRESS_BEST; level++)
	{
		dlist_node *next;

		done = own != NULL && limit_take_from(own, level, len);

		/*
		 * Under a lock that others may be waiting for, or wherever we could
		 * not be canceled, do no more than our caller has brought on itself.
		 */
		if (!INTERRUPTS_CAN_BE_PROCESSED())
			continue;

		for (dlist_node *node = candidates.head.next; !done && node != &candidates.head; node = next)
		{
			next = node->next;
			done = limit_take_from(dlist_container(TempCompressLimit, node, node), level, len);
		}
	}

	return own != NULL && own->limit == temp_file_limit ? own->level : TEMPCOMPRESS_ANY;
}
