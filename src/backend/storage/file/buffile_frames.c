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
#include "storage/tempframe.h"
#include "utils/memutils.h"

#define FRAMES_PER_GROUP	256

/* Limit on the number of decoded frames that one file keeps. */
#define MAX_CACHED_FRAMES	512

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
	int64		number;			/* which frame */
	uint64		last_used;		/* value of cache_clock at the time */
	char	   *data;			/* frame_size bytes */
} FrameCacheEntry;

struct FramedFile
{
	int64		pos;			/* current position */
	int64		size;			/* amount of data, including the tail */

	/*
	 * The fast paths consult only the next two sets of fields.  The slow
	 * paths zero tail_room and window_len while they work, so that whatever
	 * is called after an error takes a slow path and notices.
	 */
	char	   *tail;			/* frame_size bytes, or NULL if not needed yet */
	size_t		tail_len;		/* bytes used in it */
	size_t		tail_room;		/* bytes available to the fast path */

	const char *window;			/* the tail or cached frame being read */
	int64		window_start;	/* position of its first byte */
	int64		window_len;		/* bytes available to the fast path */

	BufFile    *storage;		/* where the frames go */
	MemoryContext context;		/* holds everything that we allocate */
	TempCompression method;		/* for writing; reading obeys the frames */
	uint64		stream;			/* for TempFrameId */
	int			frame_size;
	bool		own_context;	/* is context from tempframe_reserve()? */
	bool		borrowed_tail;	/* does tail belong to our caller? */
	bool		needs_footer;	/* shared, and still being written? */
	bool		busy;			/* in a slow path, or left one by an error? */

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

	/* Decoded frames; see framedfile_choose_entry() */
	FrameCacheEntry *cache;
	int			ncached;
	uint64		cache_clock;
	int64		bytes_decoded;	/* since the cache last grew */
	int64		bytes_read;		/* likewise */
};

static FramedFile *
framedfile_alloc(MemoryContext context, BufFile *storage,
				 TempCompression method, uint64 stream, int frame_size)
{
	FramedFile *file = MemoryContextAllocZero(context, sizeof(FramedFile));

	file->storage = storage;
	file->context = context;
	file->method = method;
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

/* Bracket any work that can fail. */
static void
framedfile_begin_work(FramedFile *file)
{
	if (file->busy)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot use temporary file after an earlier error"));

	file->busy = true;
	file->tail_room = 0;
	file->window_len = 0;
}

static void
framedfile_end_work(FramedFile *file)
{
	file->busy = false;
	if (file->tail != NULL)
		file->tail_room = file->frame_size - file->tail_len;
}

/*
 * Append a frame to the file on disk, and return where it went.
 */
static FrameExtent
framedfile_store(FramedFile *file, TempCompression method, int64 number,
				 const void *data, size_t len)
{
	TempFrameId id = {file->stream, number};
	FrameExtent extent;
	const char *frame;
	size_t		stored_len;

	frame = tempframe_encode(method, id, data, len, &stored_len);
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

	BufFileReadStored(file->storage, frame, extent.length, extent.offset);

	problem = tempframe_decode(id, frame, extent.length, data, len, &actual_len);
	if (problem == NULL && actual_len != len)
		problem = "The frame holds too little data.";
	if (problem != NULL)
		BufFileReportDamage(file->storage, extent.offset, problem);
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
		framedfile_store(file, file->method, DIRECTORY_FRAME(group),
						 file->open_lengths,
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
		framedfile_store(file, file->method, file->nframes, data, len).length;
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
 * Choose the cache entry to decode another frame into.
 *
 * One entry is enough for a sequential scan.  But a tuplestore can have many
 * read pointers that take turns a row at a time, and a backward scan goes to
 * and fro across each frame boundary.  Instead of having callers predict
 * their needs, we add an entry whenever we find that we are decoding more
 * than twice as much as is being read.
 */
static FrameCacheEntry *
framedfile_choose_entry(FramedFile *file)
{
	FrameCacheEntry *entry;

	if (file->ncached == 0 ||
		(file->ncached < MAX_CACHED_FRAMES &&
		 file->bytes_decoded > 2 * file->bytes_read + file->frame_size))
	{
		file->cache = framedfile_extend_array(file, file->cache, file->ncached,
											  sizeof(FrameCacheEntry));
		entry = &file->cache[file->ncached];
		entry->data = MemoryContextAlloc(file->context, file->frame_size);
		file->ncached++;
		file->bytes_decoded = 0;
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
 * Return the data of a stored frame, which is "len" bytes long.
 */
static const char *
framedfile_get_frame(FramedFile *file, int64 number, size_t len)
{
	FrameCacheEntry *entry = NULL;

	for (int i = 0; i < file->ncached && entry == NULL; i++)
	{
		if (file->cache[i].number == number)
			entry = &file->cache[i];
	}

	if (entry == NULL)
	{
		entry = framedfile_choose_entry(file);
		framedfile_fetch(file, number, framedfile_locate(file, number),
						 entry->data, len);
		entry->number = number;
		file->bytes_decoded += len;
	}
	entry->last_used = ++file->cache_clock;

	return entry->data;
}

/*
 * Make the window cover the current position, which must not be the end.
 */
static void
framedfile_move_window(FramedFile *file)
{
	int64		number = file->pos / file->frame_size;
	int64		start = number * file->frame_size;
	int64		len = Min(file->size - start, file->frame_size);

	framedfile_begin_work(file);
	if (number < file->nframes)
		file->window = framedfile_get_frame(file, number, len);
	else
		file->window = file->tail;
	file->window_start = start;
	file->window_len = len;
	framedfile_end_work(file);
}

/*
 * Set up a file that only this process will see.
 *
 * small_buffer is BLCKSZ bytes that we may use until the file is closed.  If
 * full-size frames can't be had, writing needs no other buffer.
 */
FramedFile *
framedfile_create(BufFile *storage, TempCompression method, char *small_buffer)
{
	MemoryContext reserved = tempframe_reserve(CurrentMemoryContext, 1);
	uint64		stream = tempframe_new_stream();
	FramedFile *file;

	if (reserved != NULL)
	{
		file = framedfile_alloc(reserved, storage, method, stream,
								COMPRESS_BLCKSZ);
		file->own_context = true;
	}
	else
	{
		file = framedfile_alloc(CurrentMemoryContext, storage, method, stream,
								BLCKSZ);
		file->tail = small_buffer;
		file->borrowed_tail = true;
	}

	return file;
}

/*
 * Set up a file for framedfile_open_shared() to open, with the same "stream".
 */
FramedFile *
framedfile_create_shared(BufFile *storage, TempCompression method,
						 uint64 stream, int frame_size)
{
	FramedFile *file;

	Assert(frame_size > 0 && frame_size <= TEMPFRAME_MAX_LENGTH);

	file = framedfile_alloc(CurrentMemoryContext, storage, method, stream,
							frame_size);
	file->needs_footer = true;

	return file;
}

/*
 * Open a shared file for reading.
 */
FramedFile *
framedfile_open_shared(BufFile *storage, uint64 stream)
{
	FramedFile *file;
	FramedFileFooter footer;
	FrameExtent extent;
	size_t		list_size;

	file = framedfile_alloc(CurrentMemoryContext, storage,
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

	return file;
}

/*
 * Complete a shared file on disk.  It can be read, but not written, later.
 */
void
framedfile_export(FramedFile *file)
{
	FramedFileFooter footer = {file->size, file->frame_size};

	Assert(file->needs_footer);

	framedfile_begin_work(file);

	if (file->tail_len > 0)
		framedfile_store_data(file, file->tail, file->tail_len);
	file->tail_len = 0;

	if (file->open_lengths != NULL)
		framedfile_store_directory(file);

	if (file->ngroups > 0)
		footer.directory_list =
			framedfile_store(file, TEMP_COMPRESSION_NONE, DIRECTORY_LIST_FRAME,
							 file->directories,
							 file->ngroups * sizeof(FrameExtent));

	framedfile_store(file, TEMP_COMPRESSION_NONE, FOOTER_FRAME,
					 &footer, sizeof(footer));
	file->needs_footer = false;

	framedfile_end_work(file);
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

static pg_noinline size_t
framedfile_read_slow(FramedFile *file, char *ptr, size_t size)
{
	size_t		nread = 0;

	/* A file that has failed must not appear to be at its end, either. */
	framedfile_begin_work(file);
	framedfile_end_work(file);

	while (nread < size && file->pos < file->size)
	{
		int64		offset;
		size_t		n;

		framedfile_move_window(file);
		offset = file->pos - file->window_start;
		n = Min((size_t) (file->window_len - offset), size - nread);

		memcpy(ptr + nread, file->window + offset, n);
		file->pos += n;
		file->bytes_read += n;
		nread += n;
	}

	return nread;
}

/*
 * Read from the current position.  Returns less than "size" only at the end.
 */
size_t
framedfile_read(FramedFile *file, void *ptr, size_t size)
{
	int64		offset = file->pos - file->window_start;

	if (unlikely(offset < 0 || offset >= file->window_len ||
				 size > (size_t) (file->window_len - offset)))
		return framedfile_read_slow(file, ptr, size);

	file->pos += size;
	file->bytes_read += size;
	memcpy(ptr, file->window + offset, size);

	return size;
}

static pg_noinline void
framedfile_write_slow(FramedFile *file, const char *ptr, size_t size)
{
	size_t		frame_size = file->frame_size;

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

	framedfile_end_work(file);
}

/*
 * Append to the file.  The current position must be the end.
 */
void
framedfile_write(FramedFile *file, const void *ptr, size_t size)
{
	char	   *dest;

	if (unlikely(size >= file->tail_room || file->pos != file->size))
	{
		framedfile_write_slow(file, ptr, size);
		return;
	}

	dest = file->tail + file->tail_len;
	file->tail_len += size;
	file->tail_room -= size;
	file->pos = file->size += size;
	memcpy(dest, ptr, size);
}

/*
 * Set the current position, like fseek().  This reads nothing.
 *
 * Returns 0, or EOF without moving if the target lies outside the file.
 */
int
framedfile_seek(FramedFile *file, int64 offset, int whence)
{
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
	return file->pos;
}
