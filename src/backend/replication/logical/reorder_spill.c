/*-------------------------------------------------------------------------
 *
 * reorder_spill.c
 *	  Compressed files for the changes that reorderbuffer.c spills.
 *
 * A transaction's changes are appended in any number of rounds, and then read
 * once.  They make up one stream (see storage/tempcompress), which is stored in
 * the slot's directory, in parts of 1GB.  Like the names of the uncompressed
 * files, ours begin with "xid", and that is all it takes to have them removed
 * after a crash.
 *
 * There can be a file for each of very many subtransactions, so between rounds
 * we keep only the stream's identity and size.  That is enough to notice if a
 * part has been lost or shortened.
 *
 * For the same reason, no descriptor stays open from one call to the next.
 * Reads and writes are large enough for that not to matter.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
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
#include "storage/fd.h"
#include "storage/tempcompress_internal.h"
#include "utils/wait_event.h"

#define PART_SIZE		((int64) 1024 * 1024 * 1024)

/* A file takes a block of the file system, so up to here nothing can be saved. */
#define MIN_COMPRESSED_SIZE		4096

/* A stream, for the length of a round or of the reading */
typedef struct ReorderSpillCursor
{
	TempCompressStream stream;	/* must be first */
	TransactionId xid;
	int			fd;				/* or -1 */
	int			part;			/* the one that is open */
	char		path[sizeof(PG_REPLSLOT_DIR) + NAMEDATALEN + 64];
} ReorderSpillCursor;

struct ReorderSpill
{
	TransactionId xid;
	TempCompression method;
	TempCompressSpill *spill;	/* pinned; its context holds this */
	ReorderSpillCursor *cursor; /* or NULL */

	/* The stream, as of the end of the last round */
	uint64		id;
	int64		size;
	int64		stored_size;

	int64		unread;
};

static void
part_path(char *path, size_t size, TransactionId xid, int64 offset)
{
	snprintf(path, size, "%s/%s/xid-%u-part-%d.spill",
			 PG_REPLSLOT_DIR, NameStr(MyReplicationSlot->data.name),
			 xid, (int) (offset / PART_SIZE));
}

static const char *
locate_part(TempCompressStream *stream, int64 *offset)
{
	ReorderSpillCursor *cursor = (ReorderSpillCursor *) stream;

	part_path(cursor->path, sizeof(cursor->path), cursor->xid, *offset);
	*offset %= PART_SIZE;

	return cursor->path;
}

static void
part_close(ReorderSpillCursor *cursor)
{
	int			fd = cursor->fd;

	cursor->fd = -1;
	if (fd >= 0 && CloseTransientFile(fd) != 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not close file \"%s\": %m", cursor->path));
}

/*
 * Have the part that holds "offset" open, and return how much of "len" fits.
 */
static size_t
part_open(ReorderSpillCursor *cursor, int64 offset, size_t len, int flags)
{
	if (cursor->fd < 0 || cursor->part != offset / PART_SIZE)
	{
		part_close(cursor);

		part_path(cursor->path, sizeof(cursor->path), cursor->xid, offset);
		cursor->part = offset / PART_SIZE;
		cursor->fd = OpenTransientFile(cursor->path, flags | PG_BINARY);
		if (cursor->fd < 0)
			ereport(ERROR,
					errcode_for_file_access(),
					errmsg("could not open file \"%s\": %m", cursor->path));
	}

	return Min((int64) len, PART_SIZE - offset % PART_SIZE);
}

/*
 * This leaves the part open, as a frame may be read right after its header.
 * Changes are read within a transaction, whose abort would close it.
 */
static size_t
read_parts(TempCompressStream *stream, char *dst, size_t len, int64 offset)
{
	ReorderSpillCursor *cursor = (ReorderSpillCursor *) stream;
	size_t		done = 0;

	while (done < len)
	{
		ssize_t		n = part_open(cursor, offset, len - done, O_RDONLY);

		pgstat_report_wait_start(WAIT_EVENT_REORDER_BUFFER_READ);
		n = pg_pread(cursor->fd, dst + done, n, offset % PART_SIZE);
		pgstat_report_wait_end();
		if (n < 0)
			ereport(ERROR,
					errcode_for_file_access(),
					errmsg("could not read file \"%s\": %m", cursor->path));
		if (n == 0)
			break;

		done += n;
		offset += n;
	}

	return done;
}

static void
write_parts(TempCompressStream *stream, const char *src, size_t len, int64 offset)
{
	ReorderSpillCursor *cursor = (ReorderSpillCursor *) stream;

	while (len > 0)
	{
		int			flags = O_WRONLY | (offset % PART_SIZE == 0 ? O_CREAT : 0);
		ssize_t		n = part_open(cursor, offset, len, flags);

		errno = 0;
		pgstat_report_wait_start(WAIT_EVENT_REORDER_BUFFER_WRITE);
		n = pg_pwrite(cursor->fd, src, n, offset % PART_SIZE);
		pgstat_report_wait_end();
		if (n <= 0)
		{
			/* if write didn't set errno, assume problem is no disk space */
			int			save_errno = errno ? errno : ENOSPC;

			CloseTransientFile(cursor->fd);
			errno = save_errno;
			ereport(ERROR,
					errcode_for_file_access(),
					errmsg("could not write to file \"%s\": %m", cursor->path));
		}

		src += n;
		len -= n;
		offset += n;
	}

	part_close(cursor);
}

static const TempCompressStorage writer_storage = {
	.write = write_parts,
	.locate = locate_part,
	.unmanaged = true,
};

static const TempCompressStorage reader_storage = {
	.read = read_parts,
	.locate = locate_part,
};

/*
 * Take up the stream, which has or is about to have "size" bytes.
 */
static void
cursor_open(ReorderSpill *file, const TempCompressStorage *storage, int64 size)
{
	ReorderSpillCursor *cursor;

	Assert(file->cursor == NULL);

	cursor = MemoryContextAlloc(file->spill->context, sizeof(ReorderSpillCursor));
	cursor->xid = file->xid;
	cursor->fd = -1;
	tempcompress_stream_init(&cursor->stream, file->spill, storage,
							 size > MIN_COMPRESSED_SIZE ? file->method : TEMP_COMPRESSION_NONE);
	if (file->size == 0)
		file->id = cursor->stream.id;
	else
		tempcompress_stream_resume(&cursor->stream, file->id, file->size,
								   file->stored_size);
	file->cursor = cursor;
}

static void
cursor_close(ReorderSpill *file)
{
	tempcompress_stream_close(&file->cursor->stream);
	pfree(file->cursor);
	file->cursor = NULL;
}

/*
 * Get ready to spill a transaction of MyReplicationSlot.  Returns NULL if
 * temp_file_compression is off; later changes to it have no effect.
 *
 * All the files of one parent context share what is learned about the data.
 * Their memory goes away with that context, but what is on disk does not.
 */
ReorderSpill *
ReorderSpillCreate(MemoryContext parent, TransactionId xid)
{
	TempCompressSpill *spill;
	ReorderSpill *file;

	if (temp_file_compression == TEMP_COMPRESSION_NONE)
		return NULL;

	spill = tempcompress_spill_share(parent);
	file = MemoryContextAllocZero(spill->context, sizeof(ReorderSpill));
	file->xid = xid;
	file->method = temp_file_compression;
	file->spill = spill;

	return file;
}

/*
 * Begin a round, in which about "expected" bytes will be written.
 */
void
ReorderSpillBeginWrite(ReorderSpill *file, Size expected)
{
	Assert(file->unread == file->size);

	cursor_open(file, &writer_storage, file->size + expected);
}

void
ReorderSpillWrite(ReorderSpill *file, const void *ptr, size_t size)
{
	tempcompress_stream_write(&file->cursor->stream, ptr, size);
}

/*
 * End a round, and write all that is still in memory.
 */
void
ReorderSpillEndWrite(ReorderSpill *file)
{
	TempCompressStream *stream = &file->cursor->stream;

	tempcompress_stream_flush(stream);
	file->size = file->unread = stream->size;
	file->stored_size = stream->stored_size;
	cursor_close(file);
}

bool
ReorderSpillHasMore(ReorderSpill *file)
{
	return file->unread > 0;
}

/*
 * Read the next "size" bytes.  There can be no more rounds after this.
 */
void
ReorderSpillRead(ReorderSpill *file, void *ptr, size_t size)
{
	if ((int64) size > file->unread)
		elog(ERROR, "cannot read past the spilled changes of XID %u", file->xid);

	if (file->cursor == NULL)
	{
		cursor_open(file, &reader_storage, file->size);
		tempcompress_stream_seek(&file->cursor->stream, 0);
	}

	tempcompress_stream_read(&file->cursor->stream, ptr, size);
	part_close(file->cursor);
	file->unread -= size;

	/* Small subtransactions are all read in full before any is replayed. */
	if (file->unread == 0)
		cursor_close(file);
}

/*
 * Remove a file from disk and from memory.
 */
void
ReorderSpillDelete(ReorderSpill *file)
{
	TempCompressSpill *spill = file->spill;

	for (int64 offset = 0; offset < file->stored_size; offset += PART_SIZE)
	{
		char		path[MAXPGPATH];

		part_path(path, sizeof(path), file->xid, offset);
		if (unlink(path) != 0 && errno != ENOENT)
			ereport(ERROR,
					errcode_for_file_access(),
					errmsg("could not remove file \"%s\": %m", path));
	}

	if (file->cursor != NULL)
		cursor_close(file);
	pfree(file);
	tempcompress_spill_unpin(spill);
}
