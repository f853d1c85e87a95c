/*-------------------------------------------------------------------------
 *
 * reorder_spill.c
 *	  Compressed files for the changes that reorderbuffer.c spills.
 *
 * The changes of a transaction or subtransaction are appended in any number of
 * rounds, and then read once.  They make up one stream (see storage/tempcompress).
 * There can be very many of these, so between rounds we keep no buffer and no
 * descriptor, only the TempCompressStream.  That is also enough to notice a file
 * that has been lost or shortened.
 *
 * A file takes at least a block, and a loop with an exception handler makes a
 * subtransaction for each row.  So the "head" of a subtransaction's stream is
 * stored in a file that it shares with its siblings, and only what does not fit
 * there gets a file of its own.  An abort gives that back at once; the shared file
 * goes with the last of its subtransactions.
 *
 * Files are kept in the slot's directory, in parts of 1GB.  Their names begin with
 * "xid", which is all it takes to have them removed after a crash.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/replication/logical/reorder_spill.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "replication/reorder_spill.h"
#include "replication/slot.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#define PART_SIZE		((int64) 1024 * 1024 * 1024)

/* The most stored bytes in a head, and so the most that an abort leaves behind */
#define MAX_HEAD_SIZE	8192

struct ReorderSpill
{
	ReorderSpillSet *set;
	dlist_node	node;			/* in that */
	TempCompressStream stream;
	TempCompressCursor cursor;	/* has a writer only during a round */
	TempCompressReader *reader; /* while it is being read, else NULL */
	int64		read_pos;

	ReorderSpillFile *shared;	/* NULL if it cannot have a head */
	int64		head_offset;	/* in that file */
	int64		head_size;
	ReorderSpillFile own;		/* has the rest */
};

/*
 * Return the path of the part that holds "offset", in a static buffer.
 */
static const char *
file_path(ReorderSpillFile *file, int64 offset)
{
	static char path[MAXPGPATH];

	snprintf(path, sizeof(path), "%s/%s/xid-%u-%s-%d.spill",
			 PG_REPLSLOT_DIR, NameStr(MyReplicationSlot->data.name), file->xid,
			 file->nsharers > 0 ? "subxacts" : "part", (int) (offset / PART_SIZE));

	return path;
}

static void
file_close(void *arg)
{
	ReorderSpillSet *set = arg;

	if (set->open_file > 0)
		FileClose(set->open_file);
	set->open_file = 0;
}

/*
 * Read or write some of a range, and return how much.
 */
static size_t
file_transfer(ReorderSpillSet *set, ReorderSpillFile *file, char *ptr, size_t len,
			  int64 offset, bool write)
{
	const char *path = file_path(file, offset);
	int64		start = offset % PART_SIZE;
	ssize_t		n = Min((int64) len, PART_SIZE - start);

	if (set->open_file <= 0 || strcmp(FilePathName(set->open_file), path) != 0)
	{
		file_close(set);
		set->open_file = PathNameOpenFile(path, O_RDWR | PG_BINARY | (write && start == 0 ? O_CREAT : 0));
		if (set->open_file < 0)
			ereport(ERROR,
					errcode_for_file_access(),
					errmsg("could not open file \"%s\": %m", path));
	}

	if (write)
		n = FileWrite(set->open_file, ptr, n, start, WAIT_EVENT_REORDER_BUFFER_WRITE);
	else
		n = FileRead(set->open_file, ptr, n, start, WAIT_EVENT_REORDER_BUFFER_READ);
	if (n < 0 || (n == 0 && write))
		ereport(ERROR,
				errcode_for_file_access(),
				write ?
				errmsg("could not write to file \"%s\": %m", path) :
				errmsg("could not read file \"%s\": %m", path));

	return n;
}

/*
 * Remove a file.  We may be cleaning up after an error, which a second one would
 * hide, so a failure is only logged.  What is left cannot be mistaken for
 * another stream, and is removed when the slot is next used.
 */
static void
file_remove(ReorderSpillSet *set, ReorderSpillFile *file)
{
	for (int64 offset = 0; offset < file->size; offset += PART_SIZE)
	{
		const char *path = file_path(file, offset);

		file_close(set);
		if (unlink(path) != 0 && errno != ENOENT)
			ereport(LOG,
					errcode_for_file_access(),
					errmsg("could not remove file \"%s\": %m", path));
	}
	if (file->charged > 0)
		tempcompress_space_shrink(file_path(file, 0), file->charged);
	file->size = file->charged = 0;
}

/*
 * Return the file that holds *offset of a stream, and change that to the file's.
 */
static ReorderSpillFile *
storage_map(ReorderSpill *spill, int64 *offset)
{
	bool		in_head = *offset < spill->head_size;

	*offset += in_head ? spill->head_offset : -spill->head_size;

	return in_head ? spill->shared : &spill->own;
}

static size_t
storage_read(void *owner, char *dst, size_t len, int64 offset)
{
	ReorderSpill *spill = owner;
	size_t		done = 0;

	while (done < len)
	{
		int64		where = offset + done;
		size_t		n = len - done;
		ReorderSpillFile *file;

		if (where < spill->head_size)
			n = Min((int64) n, spill->head_size - where);
		file = storage_map(spill, &where);
		n = file_transfer(spill->set, file, dst + done, n, where, false);
		if (n == 0)
			break;
		done += n;
	}

	return done;
}

static void
storage_write(void *owner, const char *src, size_t len, int64 offset)
{
	ReorderSpill *spill = owner;
	ReorderSpillFile *file = &spill->own;

	Assert(offset == spill->head_size + spill->own.size);

	/* A head can grow for as long as it is the last in its file. */
	if (spill->shared != NULL && spill->own.size == 0 && offset + len <= MAX_HEAD_SIZE &&
		(offset == 0 || spill->head_offset + offset == spill->shared->size))
	{
		file = spill->shared;
		spill->head_offset = file->size - offset;
		spill->head_size += len;
	}

	/* Count first, so that file_remove() finds what a failed write created. */
	file->size += len;
	if (tempcompress_space_grow(file->compression, file_path(file, 0), len))
		file->charged += len;
	while (len > 0)
	{
		size_t		n = file_transfer(spill->set, file, unconstify(char *, src), len, file->size - len, true);

		src += n;
		len -= n;
	}
}

static const char *
storage_locate(void *owner, int64 *offset)
{
	ReorderSpillFile *file = storage_map(owner, offset);
	const char *path = file_path(file, *offset);

	*offset %= PART_SIZE;

	return path;
}

static const TempCompressStorage storage = {
	.read = storage_read,
	.write = storage_write,
	.locate = storage_locate,
	.unlimited = true,
};

/*
 * Get ready to spill a transaction of MyReplicationSlot.  Returns NULL if
 * temp_file_compression is off; later changes to it have no effect.  For a
 * subtransaction, pass a file of its top-level transaction, which must outlast it.
 * Those that share one also share their method.
 *
 * The memory goes away with "context", but what is on disk does not.
 */
ReorderSpill *
ReorderSpillCreate(ReorderSpillSet *set, MemoryContext context, TransactionId xid,
				   ReorderSpillFile *shared, TransactionId top_xid)
{
	ReorderSpill *spill;
	ReorderSpillFile *owner;	/* of the TempCompressSpill */

	if (temp_file_compression == TEMP_COMPRESSION_NONE)
		return NULL;

	if (set->callback.func == NULL)
	{
		set->callback.func = file_close;
		set->callback.arg = set;
		MemoryContextRegisterResetCallback(context, &set->callback);
	}

	spill = MemoryContextAllocZero(context, sizeof(ReorderSpill));
	owner = shared ? shared : &spill->own;
	if (owner->nsharers == 0)
	{
		owner->compression = tempcompress_spill_create(context, temp_file_compression);
		tempcompress_space_set_shared(owner->compression);
		tempcompress_spill_set_exempt(owner->compression);
	}
	if (shared != NULL)
	{
		shared->xid = top_xid;
		shared->nsharers++;
	}

	spill->set = set;
	spill->shared = shared;
	spill->own.xid = xid;
	spill->own.compression = owner->compression;
	dlist_push_tail(&set->members, &spill->node);

	return spill;
}

/*
 * Append data, beginning a round if need be.
 */
void
ReorderSpillWrite(ReorderSpill *spill, const void *ptr, size_t size)
{
	if (spill->cursor.writer == NULL)
		tempcompress_writer_create(spill->own.compression, &spill->stream, &spill->cursor, &storage, spill, 0);
	tempcompress_write(&spill->cursor, ptr, size);
}

/*
 * End a round, and write all that is still in memory.
 */
void
ReorderSpillFlush(ReorderSpill *spill)
{
	tempcompress_writer_flush(spill->cursor.writer);
	tempcompress_writer_free(spill->cursor.writer);
	file_close(spill->set);
}

bool
ReorderSpillHasMore(ReorderSpill *spill)
{
	return spill->read_pos < spill->stream.end.pos;
}

/*
 * Read the next "size" bytes.
 */
void
ReorderSpillRead(ReorderSpill *spill, void *ptr, size_t size)
{
	if (spill->reader == NULL)
		spill->reader = tempcompress_reader_create(GetMemoryChunkContext(spill), &spill->stream,
												   &storage, spill);
	if (tempcompress_read(spill->reader, spill->read_pos, ptr, size) != size)
		elog(ERROR, "cannot read past the spilled changes of XID %u", spill->own.xid);
	spill->read_pos += size;

	/* Small subtransactions are all read in full before any is replayed. */
	if (!ReorderSpillHasMore(spill))
	{
		tempcompress_reader_free(spill->reader);
		spill->reader = NULL;
	}
}

/*
 * Remove a spill from disk and from memory.  This raises no error.
 */
void
ReorderSpillDelete(ReorderSpill *spill)
{
	file_remove(spill->set, &spill->own);
	if (spill->shared != NULL && spill->shared->nsharers == 1)
		file_remove(spill->set, spill->shared);

	if (spill->cursor.writer != NULL)
		tempcompress_writer_free(spill->cursor.writer);
	if (spill->reader != NULL)
		tempcompress_reader_free(spill->reader);
	if (spill->shared == NULL || --spill->shared->nsharers == 0)
		tempcompress_spill_free(spill->own.compression);
	dlist_delete(&spill->node);
	pfree(spill);
}

/*
 * Remove all files, after an error that ends the decoding.  The spills can then
 * only be deleted.
 */
void
ReorderSpillRemoveFiles(ReorderSpillSet *set)
{
	dlist_iter	iter;

	dlist_foreach(iter, &set->members)
	{
		ReorderSpill *spill = dlist_container(ReorderSpill, node, iter.cur);

		file_remove(set, &spill->own);
		if (spill->shared != NULL)
			file_remove(set, spill->shared);
	}
}
