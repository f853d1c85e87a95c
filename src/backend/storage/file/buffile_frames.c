/*-------------------------------------------------------------------------
 *
 * buffile_frames.c
 *	  The contents of a compressed BufFile.
 *
 * A compressed BufFile can only be appended to, but can be read anywhere and
 * at any time.  Its data is cut into pieces of frame_size bytes, each stored
 * as a frame.  The positions that callers see count uncompressed bytes, so
 * the frame that holds a position is found by division.
 *
 * Stored frames differ in length, so it takes an index to find one on disk.
 * To keep that from growing in memory with the size of the file, each group
 * of FRAMES_PER_GROUP frames is followed on disk by a directory that lists
 * their stored lengths, and we remember only where the directories are.
 *
 *		frame ... frame directory | frame ... frame directory | frame ...
 *
 * The "tail", the data that does not yet fill a frame, stays in memory and is
 * read from there.  Thus nothing is ever rewritten, however reads and appends
 * alternate.
 *
 * A shared file has to make sense to another process.  When it is exported or
 * closed, the tail is stored as a short frame, the last group gets its
 * directory, and the file ends with the list of directories and a footer:
 *
 *		... frame directory | list of directories | footer
 *
 * Directories, list and footer are all stored as frames too, so no byte is
 * used before its checksum has been verified.
 *
 * An error can strike in the middle of what is one record to our caller, who
 * might catch the error and carry on.  Lest that produce garbage, a file on
 * which a read or write has failed can only be closed.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/buffile_frames.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/buffile_internal.h"
#include "storage/tempencoder.h"
#include "storage/tempusage.h"
#include "utils/memutils.h"

#define FRAMES_PER_GROUP	256

/*
 * Limits on a file's cache of decoded data.  The first few entries hold whole
 * frames.  Any more hold BLCKSZ bytes of one, which saves memory at the price
 * of decoding that frame several times.
 */
#define WHOLE_CACHE_ENTRIES	16
#define MAX_CACHE_ENTRIES	1024

/* Data frames are numbered from zero up, and the others from -1 down. */
#define FOOTER_FRAME			(-1)
#define DIRECTORY_LIST_FRAME	(-2)
#define DIRECTORY_FRAME(group)	(-3 - (group))

/* The place of a frame on disk.  This is stored, so must have no padding. */
typedef struct FrameExtent
{
	int64		offset;
	int64		length;
} FrameExtent;

/* The end of a shared file.  It is not compressed, to make its size known. */
typedef struct FramedFileFooter
{
	int64		size;
	int64		frame_size;
	FrameExtent directory_list;
} FramedFileFooter;

#define FOOTER_STORED_SIZE	((int64) TEMPFRAME_MAX_STORED(sizeof(FramedFileFooter)))

typedef struct FrameCacheEntry
{
	int64		start;			/* position of the first byte */
	int			len;			/* bytes used */
	int			capacity;		/* bytes allocated */
	uint64		last_used;		/* value of cache_clock at the time */
	char	   *data;
} FrameCacheEntry;

struct FramedFile
{
	/*
	 * Inline reads and writes only advance the cursor.  pos, size and
	 * tail_len lag behind it until framedfile_catch_up() is called.
	 */
	FramedCursor *cursor;
	char	   *cursor_start;	/* cursor->next when pos was set */
	int64		pos;			/* current position */
	int64		size;			/* amount of data, including the tail */

	char	   *tail;			/* frame_size bytes, or NULL if not needed yet */
	size_t		tail_len;		/* bytes used in it */

	BufFile    *storage;		/* where the frames go */
	MemoryContext context;		/* holds everything that we allocate */
	TempEncoder encoder;		/* for writing; reading obeys the frames */
	uint64		stream;			/* for TempFrameId */
	int			frame_size;
	bool		own_context;	/* is context from tempframe_reserve()? */
	bool		borrowed_tail;	/* does tail belong to our caller? */
	bool		needs_footer;	/* shared, and still being written? */
	bool		busy;			/* at work, or stopped by an error? */

	int64		nframes;		/* data frames on disk */
	int64		stored_size;	/* where the next frame goes */

	/* The groups that have a directory on disk */
	FrameExtent *directories;
	int64		ngroups;

	/* Stored lengths of the frames after those */
	uint32	   *open_lengths;

	/* The directory last read from disk, if loaded_lengths isn't NULL */
	uint32	   *loaded_lengths;
	int64		loaded_group;

	/* Decoded data; see framedfile_choose_entry() */
	FrameCacheEntry *cache;
	int			ncached;
	uint64		cache_clock;
	int64		bytes_loaded;	/* since the cache last grew */
	int64		bytes_read;		/* likewise */
};

static FramedFile *
framedfile_alloc(MemoryContext context, FramedCursor *cursor, BufFile *storage,
				 TempCompression method, uint64 stream, int frame_size)
{
	FramedFile *file = MemoryContextAllocZero(context, sizeof(FramedFile));

	memset(cursor, 0, sizeof(FramedCursor));
	cursor->file = file;
	file->cursor = cursor;
	file->storage = storage;
	file->context = context;
	tempencoder_init(&file->encoder, method);
	file->stream = stream;
	file->frame_size = frame_size;

	return file;
}

/*
 * Make room for element "n" in an array that is filled from the start, by
 * doubling its size whenever n is a power of two.  "array" may be NULL.
 */
static void *
framedfile_extend_array(FramedFile *file, void *array, int64 n,
						size_t element_size)
{
	if (array == NULL)
		return MemoryContextAlloc(file->context, element_size);
	if (n > 0 && (n & (n - 1)) == 0)
		return repalloc(array, mul_size(2 * n, element_size));
	return array;
}

static void
framedfile_set_cursor(FramedFile *file, char *next, size_t readable,
					  size_t writable)
{
	file->cursor->next = file->cursor_start = next;
	file->cursor->readable = readable;
	file->cursor->writable = writable;
}

/*
 * Account for what was done through the cursor, and disable it.
 */
static void
framedfile_catch_up(FramedFile *file)
{
	size_t		moved = file->cursor->next - file->cursor_start;

	/* Inline writes always leave some room. */
	if (file->cursor->writable > 0)
	{
		file->size += moved;
		file->tail_len += moved;
	}
	else
		file->bytes_read += moved;
	file->pos += moved;

	framedfile_set_cursor(file, NULL, 0, 0);
}

/*
 * Begin work that can fail.  The caller clears "busy" if it succeeds.  If it
 * doesn't, the cursor stays disabled, so that any further use comes here.
 */
static void
framedfile_begin_work(FramedFile *file)
{
	if (file->busy)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot use temporary file after an earlier error"));

	framedfile_catch_up(file);
	file->busy = true;
}

/*
 * Append a frame to the file on disk, and return where it went.
 */
static FrameExtent
framedfile_store(FramedFile *file, int64 number, const void *data, size_t len)
{
	TempFrameId id = {file->stream, number};
	FrameExtent extent;
	instr_time	start = tempusage_start();
	const char *frame;
	size_t		stored_len;

	/* Only data frames should teach the encoder anything. */
	if (number >= 0)
		frame = tempencoder_encode(&file->encoder, id, data, len, &stored_len);
	else
		frame = tempframe_encode(number == FOOTER_FRAME ?
								 TEMP_COMPRESSION_NONE : file->encoder.method,
								 id, data, len, &stored_len);
	if (number >= 0)
		tempusage_count_write(frame, len, start);

	BufFileWriteStored(file->storage, frame, stored_len, file->stored_size);

	extent.offset = file->stored_size;
	extent.length = stored_len;
	file->stored_size += stored_len;

	return extent;
}

/*
 * Read a frame that is known to hold "len" bytes of data.
 */
static void
framedfile_fetch(FramedFile *file, int64 number, FrameExtent extent,
				 void *data, size_t len)
{
	TempFrameId id = {file->stream, number};
	char	   *frame = tempframe_scratch(extent.length);
	const char *problem;
	size_t		actual_len;
	instr_time	start;

	BufFileReadStored(file->storage, frame, extent.length, extent.offset);

	start = tempusage_start();
	problem = tempframe_decode(id, frame, extent.length, data, len, &actual_len);
	if (problem == NULL && actual_len != len)
		problem = "The frame holds too little data.";
	if (problem != NULL)
		BufFileReportDamage(file->storage, extent.offset, problem);
	if (number >= 0)
		tempusage_count_read(frame, start);
}

/* The number of frames that a group has so far. */
static int
framedfile_group_size(FramedFile *file, int64 group)
{
	return Min(file->nframes - group * FRAMES_PER_GROUP, FRAMES_PER_GROUP);
}

static void
framedfile_store_directory(FramedFile *file)
{
	int64		group = file->ngroups;

	file->directories = framedfile_extend_array(file, file->directories, group,
												sizeof(FrameExtent));
	file->directories[group] =
		framedfile_store(file, DIRECTORY_FRAME(group), file->open_lengths,
						 framedfile_group_size(file, group) * sizeof(uint32));
	file->ngroups++;

	pfree(file->open_lengths);
	file->open_lengths = NULL;
}

static void
framedfile_store_data(FramedFile *file, const char *data, size_t len)
{
	int			index = file->nframes % FRAMES_PER_GROUP;

	file->open_lengths = framedfile_extend_array(file, file->open_lengths,
												 index, sizeof(uint32));
	file->open_lengths[index] =
		framedfile_store(file, file->nframes, data, len).length;
	file->nframes++;

	if (index == FRAMES_PER_GROUP - 1)
		framedfile_store_directory(file);
}

/*
 * Find a data frame on disk, by counting back from the end of its group.
 */
static FrameExtent
framedfile_locate(FramedFile *file, int64 number)
{
	int64		group = number / FRAMES_PER_GROUP;
	int			index = number % FRAMES_PER_GROUP;
	int			group_size = framedfile_group_size(file, group);
	const uint32 *lengths;
	FrameExtent extent;

	Assert(number >= 0 && number < file->nframes);

	if (group == file->ngroups)
	{
		lengths = file->open_lengths;
		extent.offset = file->stored_size;
	}
	else
	{
		if (file->loaded_lengths == NULL)
		{
			file->loaded_lengths =
				MemoryContextAlloc(file->context,
								   FRAMES_PER_GROUP * sizeof(uint32));
			file->loaded_group = -1;
		}
		if (file->loaded_group != group)
		{
			framedfile_fetch(file, DIRECTORY_FRAME(group),
							 file->directories[group],
							 file->loaded_lengths, group_size * sizeof(uint32));
			file->loaded_group = group;
		}
		lengths = file->loaded_lengths;
		extent.offset = file->directories[group].offset;
	}

	for (int i = index; i < group_size; i++)
		extent.offset -= lengths[i];
	extent.length = lengths[index];

	return extent;
}

/*
 * Choose the cache entry to load more data into.
 *
 * One entry is enough for a sequential scan.  But a tuplestore can have many
 * read pointers that take turns a row at a time, and a backward scan goes to
 * and fro across each frame boundary.  Instead of having callers predict
 * their needs, we add an entry whenever we find that we are loading more than
 * twice as much as is being read.
 */
static FrameCacheEntry *
framedfile_choose_entry(FramedFile *file)
{
	FrameCacheEntry *entry;

	if (file->ncached == 0 ||
		(file->ncached < MAX_CACHE_ENTRIES &&
		 file->bytes_loaded > 2 * file->bytes_read + file->frame_size))
	{
		file->cache = framedfile_extend_array(file, file->cache, file->ncached,
											  sizeof(FrameCacheEntry));
		entry = &file->cache[file->ncached];
		entry->capacity = file->frame_size;
		if (file->ncached >= WHOLE_CACHE_ENTRIES)
			entry->capacity = Min(entry->capacity, BLCKSZ);
		entry->data = MemoryContextAlloc(file->context, entry->capacity);
		file->ncached++;
		file->bytes_loaded = 0;
		file->bytes_read = 0;
		return entry;
	}

	entry = &file->cache[0];
	for (int i = 1; i < file->ncached; i++)
	{
		if (file->cache[i].last_used < entry->last_used)
			entry = &file->cache[i];
	}
	return entry;
}

/*
 * Return a cache entry that covers the current position, which is on disk.
 */
static FrameCacheEntry *
framedfile_get_entry(FramedFile *file)
{
	static TempFrameSpace scratch;
	FrameCacheEntry *entry;
	FrameExtent extent;
	int64		number;
	int			frame_len;

	for (int i = 0; i < file->ncached; i++)
	{
		entry = &file->cache[i];
		if ((uint64) (file->pos - entry->start) < (uint64) entry->len)
			return entry;
	}

	number = file->pos / file->frame_size;
	extent = framedfile_locate(file, number);

	entry = framedfile_choose_entry(file);
	entry->start = number * file->frame_size;
	entry->len = frame_len = Min(file->size - entry->start, file->frame_size);

	if (frame_len <= entry->capacity)
		framedfile_fetch(file, number, extent, entry->data, frame_len);
	else
	{
		char	   *frame_data = tempframe_space(&scratch, frame_len);
		int			skip = file->pos - entry->start;

		skip -= skip % entry->capacity;
		entry->start += skip;
		entry->len = Min(frame_len - skip, entry->capacity);
		framedfile_fetch(file, number, extent, frame_data, frame_len);
		memcpy(entry->data, frame_data + skip, entry->len);
	}
	file->bytes_loaded += entry->len;

	return entry;
}

/*
 * Return the data at the current position, which must not be the end, and set
 * *len to how much of it there is in one piece.
 */
static char *
framedfile_get_data(FramedFile *file, size_t *len)
{
	FrameCacheEntry *entry;

	if (file->size - file->pos <= (int64) file->tail_len)
	{
		*len = file->size - file->pos;
		return file->tail + (file->tail_len - *len);
	}

	entry = framedfile_get_entry(file);
	entry->last_used = ++file->cache_clock;
	*len = entry->start + entry->len - file->pos;
	return entry->data + (file->pos - entry->start);
}

/*
 * Set up a file that only this process will see.
 *
 * small_buffer is BLCKSZ bytes that we may use until the file is closed.  If
 * full-size frames can't be had, writing needs no other buffer.
 */
void
framedfile_create(FramedCursor *cursor, BufFile *storage,
				  TempCompression method, char *small_buffer)
{
	MemoryContext reserved = tempframe_reserve(CurrentMemoryContext, 1);
	uint64		stream = tempframe_new_stream();
	FramedFile *file;

	if (reserved != NULL)
	{
		file = framedfile_alloc(reserved, cursor, storage, method, stream,
								COMPRESS_BLCKSZ);
		file->own_context = true;
	}
	else
	{
		file = framedfile_alloc(CurrentMemoryContext, cursor, storage, method,
								stream, BLCKSZ);
		file->tail = small_buffer;
		file->borrowed_tail = true;
	}
}

/*
 * Set up a file for framedfile_open_shared() to open, with the same "stream".
 */
void
framedfile_create_shared(FramedCursor *cursor, BufFile *storage,
						 TempCompression method, uint64 stream, int frame_size)
{
	FramedFile *file;

	Assert(frame_size > 0 && frame_size <= TEMPFRAME_MAX_LENGTH);

	file = framedfile_alloc(CurrentMemoryContext, cursor, storage, method,
							stream, frame_size);
	file->needs_footer = true;
}

/*
 * Open a shared file for reading.
 */
void
framedfile_open_shared(FramedCursor *cursor, BufFile *storage, uint64 stream)
{
	FramedFile *file;
	FramedFileFooter footer;
	FrameExtent extent;
	size_t		list_size;

	file = framedfile_alloc(CurrentMemoryContext, cursor, storage,
							TEMP_COMPRESSION_NONE, stream, 0);
	file->stored_size = BufFileSize(storage);

	/* If the file is too short to have a footer, let the read complain. */
	extent.offset = Max(file->stored_size - FOOTER_STORED_SIZE, 0);
	extent.length = FOOTER_STORED_SIZE;
	framedfile_fetch(file, FOOTER_FRAME, extent, &footer, sizeof(footer));

	file->size = footer.size;
	file->frame_size = footer.frame_size;
	file->nframes = (footer.size + footer.frame_size - 1) / footer.frame_size;
	file->ngroups = (file->nframes + FRAMES_PER_GROUP - 1) / FRAMES_PER_GROUP;

	if (file->ngroups > 0)
	{
		list_size = file->ngroups * sizeof(FrameExtent);
		file->directories = palloc(list_size);
		framedfile_fetch(file, DIRECTORY_LIST_FRAME, footer.directory_list,
						 file->directories, list_size);
	}
}

/*
 * Complete a shared file on disk.  It can be read, but not written, later.
 */
void
framedfile_export(FramedFile *file)
{
	FramedFileFooter footer = {0};

	Assert(file->needs_footer);

	framedfile_begin_work(file);

	if (file->tail_len > 0)
		framedfile_store_data(file, file->tail, file->tail_len);
	file->tail_len = 0;

	if (file->open_lengths != NULL)
		framedfile_store_directory(file);

	footer.size = file->size;
	footer.frame_size = file->frame_size;
	if (file->ngroups > 0)
		footer.directory_list =
			framedfile_store(file, DIRECTORY_LIST_FRAME, file->directories,
							 file->ngroups * sizeof(FrameExtent));

	framedfile_store(file, FOOTER_FRAME, &footer, sizeof(footer));

	file->needs_footer = false;
	file->busy = false;
}

/*
 * Release a file's memory, after completing it if it is shared.  A shared
 * file that has failed gets no footer, so cannot be opened.
 */
void
framedfile_close(FramedFile *file)
{
	if (file->needs_footer && !file->busy)
		framedfile_export(file);

	if (file->own_context)
	{
		MemoryContextDelete(file->context);
		return;
	}

	for (int i = 0; i < file->ncached; i++)
		pfree(file->cache[i].data);
	if (file->cache != NULL)
		pfree(file->cache);
	if (file->loaded_lengths != NULL)
		pfree(file->loaded_lengths);
	if (file->open_lengths != NULL)
		pfree(file->open_lengths);
	if (file->directories != NULL)
		pfree(file->directories);
	if (file->tail != NULL && !file->borrowed_tail)
		pfree(file->tail);
	pfree(file);
}

size_t
framedfile_read_slow(FramedFile *file, char *ptr, size_t size)
{
	size_t		nread = 0;
	char	   *data = NULL;
	size_t		available = 0;

	framedfile_begin_work(file);

	while (nread < size && file->pos < file->size)
	{
		size_t		n;

		data = framedfile_get_data(file, &available);
		n = Min(available, size - nread);
		memcpy(ptr + nread, data, n);

		data += n;
		available -= n;
		file->pos += n;
		file->bytes_read += n;
		nread += n;
	}

	framedfile_set_cursor(file, data, available, 0);
	file->busy = false;

	return nread;
}

void
framedfile_write_slow(FramedFile *file, const char *ptr, size_t size)
{
	size_t		frame_size = file->frame_size;

	framedfile_catch_up(file);
	if (file->pos != file->size)
		elog(ERROR, "cannot overwrite data in a compressed temporary file");

	framedfile_begin_work(file);

	while (size > 0)
	{
		size_t		n = Min(frame_size - file->tail_len, size);

		if (n == frame_size)
		{
			/* A whole frame needs no copying. */
			framedfile_store_data(file, ptr, n);
		}
		else
		{
			if (file->tail == NULL)
				file->tail = MemoryContextAlloc(file->context, frame_size);

			memcpy(file->tail + file->tail_len, ptr, n);
			file->tail_len += n;
			if (file->tail_len == frame_size)
			{
				framedfile_store_data(file, file->tail, frame_size);
				file->tail_len = 0;
			}
		}

		file->pos = file->size += n;
		ptr += n;
		size -= n;
	}

	if (file->tail != NULL)
		framedfile_set_cursor(file, file->tail + file->tail_len,
							  0, frame_size - file->tail_len);
	file->busy = false;
}

/*
 * Set the current position, like fseek().  This reads nothing.
 *
 * Returns 0, or EOF without moving if the target lies outside the file.
 */
int
framedfile_seek(FramedFile *file, int64 offset, int whence)
{
	framedfile_catch_up(file);

	switch (whence)
	{
		case SEEK_SET:
			break;
		case SEEK_CUR:
			offset += file->pos;
			break;
		case SEEK_END:
			/* As in an uncompressed BufFile, the offset is ignored. */
			offset = file->size;
			break;
		default:
			elog(ERROR, "invalid whence: %d", whence);
	}

	if (offset < 0 || offset > file->size)
		return EOF;

	file->pos = offset;
	return 0;
}

int64
framedfile_tell(FramedFile *file)
{
	return file->pos + (file->cursor->next - file->cursor_start);
}
