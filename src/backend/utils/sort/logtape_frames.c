/*-------------------------------------------------------------------------
 *
 * logtape_frames.c
 *	  The contents of a compressed logical tape.
 *
 * logtape.c recycles and overwrites fixed-size blocks, so compressing its
 * blocks would save no space.  Instead we compress a tape's data before it is
 * cut into blocks: the data is collected into frames, and the frames are
 * written to an ordinary tape, the "storage".  The tape set then needs fewer
 * blocks, and recycles them as usual.  On the storage, each frame is followed
 * by its stored length, which lets a frozen tape be read backward without an
 * index:
 *
 *		frame length | frame length | ...
 *
 * We know how many frames a tape has, and never look for one more.  So the
 * storage coming to an end is always an error.
 *
 * A sort writes to one tape at a time, so its tapes share a write buffer.  A
 * tape that loses the buffer to another stores what it has as a short frame.
 * Hash aggregation writes to all of its tapes in turn, so in such a
 * "concurrent" set each has its own buffer.
 *
 * A position on a frozen tape is a frame number and an offset in that frame's
 * data.  These take the place of block number and offset in the interface of
 * LogicalTapeTell() and LogicalTapeSeek(), whose callers don't interpret them.
 *
 * As with any tape, an error leaves the position undefined; the only thing to
 * do with the tape set afterwards is to close it.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/utils/sort/logtape_frames.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "miscadmin.h"
#include "storage/tempencoder.h"
#include "storage/tempusage.h"
#include "utils/logtape_internal.h"
#include "utils/memutils.h"

/*
 * The frame size to use when full-size frames can't be had.  A frame buffer
 * comes on top of the storage's own BLCKSZ bytes, so keep it below that.
 */
#define SMALL_FRAME_SIZE	(BLCKSZ / 2)

/*
 * The number of frame buffers that a merge of the minimum order needs.  They
 * are taken out of the tapes' read buffers, so a sort needs a reservation
 * only if work_mem is too small for that.
 */
#define SORT_FRAME_BUFFERS	8

/*
 * Only grouping sets write to more tapes than this at once.  They can write
 * to any number, so the extra ones get frames of half the small size.
 */
#define MANY_WRITERS		1024

struct FramedTapeSet
{
	MemoryContext context;		/* holds the set, its tapes and their buffers */
	TempCompression method;		/* for writing; reading obeys the frames */
	bool		concurrent;		/* are several tapes written at a time? */

	/* If not concurrent, the write buffer that the tapes share */
	char	   *buffer;			/* NULL if not needed yet */
	int			frame_size;		/* its size */
	FramedTape *writer;			/* the tape that has it, or NULL */

	/* If concurrent, the number of tapes that have a write buffer */
	int			nwriters;

	/* Memory taken by the tapes' own frame buffers */
	Size		memory;
	Size		peak_memory;
};

/* The result of LogicalTapeTell() on the storage. */
typedef struct TapeStoragePos
{
	int64		block;
	int			offset;
} TapeStoragePos;

/* The data of one frame. */
typedef struct TapeFrame
{
	int64		number;			/* which frame, or -1 if none */
	char	   *data;			/* frame_size bytes, or NULL if not needed yet */
	int			len;			/* bytes used */

	/* If the tape is frozen, where this frame and the next one are stored */
	TapeStoragePos start;
	TapeStoragePos end;
} TapeFrame;

struct FramedTape
{
	FramedTapeSet *set;
	LogicalTape *storage;
	TempEncoder encoder;
	uint64		stream;			/* for TempFrameId */
	int64		nframes;		/* frames stored */
	int			frame_size;		/* most data that any of them holds */
	bool		writing;
	bool		frozen;

	TapeFrame	current;		/* the frame being filled or read */
	int			pos;			/* next byte of it to read */

	/* If concurrent, the reservation that holds our write buffer, or NULL */
	MemoryContext reserved;

	/*
	 * A frozen tape also keeps the frame that was current before.  Backward
	 * scans and merge joins cross the same frame boundary repeatedly.
	 */
	TapeFrame	spare;

	/* The frame whose position was last asked for, or -1 */
	int64		mark_number;
	TapeStoragePos mark_start;
};

/*
 * Create the state that the compressed tapes of a set have in common.
 */
FramedTapeSet *
framedtape_set_create(TempCompression method, bool concurrent)
{
	MemoryContext context;
	FramedTapeSet *set;

	context = AllocSetContextCreate(CurrentMemoryContext, "compressed tapes",
									ALLOCSET_SMALL_SIZES);
	set = MemoryContextAllocZero(context, sizeof(FramedTapeSet));
	set->context = context;
	set->method = method;
	set->concurrent = concurrent;

	return set;
}

void
framedtape_set_close(FramedTapeSet *set)
{
	MemoryContextDelete(set->context);
}

/*
 * Return COMPRESS_BLCKSZ bytes that last as long as the set, or NULL if the
 * process cannot spare them.
 */
char *
framedtape_set_extra_buffer(FramedTapeSet *set)
{
	MemoryContext reserved = tempframe_reserve(set->context, 1);

	if (reserved == NULL)
		return NULL;

	set->memory += COMPRESS_BLCKSZ;
	return MemoryContextAlloc(reserved, COMPRESS_BLCKSZ);
}

Size
framedtape_set_peak_memory(FramedTapeSet *set)
{
	return set->peak_memory;
}

static void
framedtape_alloc_buffer(FramedTape *tape, MemoryContext context)
{
	tape->current.data = MemoryContextAlloc(context, tape->frame_size);
	tape->set->memory += tape->frame_size;
	tape->set->peak_memory = Max(tape->set->peak_memory, tape->set->memory);
}

static void
framedtape_free_buffer(FramedTape *tape, TapeFrame *frame)
{
	if (frame->data == NULL)
		return;

	pfree(frame->data);
	frame->data = NULL;
	tape->set->memory -= tape->frame_size;
}

/*
 * Store the data in the write buffer, if any, as a frame.
 */
static void
framedtape_flush(FramedTape *tape)
{
	TempFrameId id = {tape->stream, tape->nframes};
	const char *frame;
	size_t		stored_len;
	uint32		length_word;
	instr_time	start;

	if (tape->current.len == 0)
		return;

	start = tempusage_start();
	frame = tempencoder_encode(&tape->encoder, id,
							   tape->current.data, tape->current.len,
							   &stored_len);
	tempusage_count_write(frame, tape->current.len, start);

	length_word = stored_len;
	LogicalTapeWrite(tape->storage, frame, stored_len);
	LogicalTapeWrite(tape->storage, &length_word, sizeof(length_word));

	tape->nframes++;
	tape->current.len = 0;
}

/*
 * Give up the write buffer, if we have one, and whatever is in it.
 */
static void
framedtape_release_write_buffer(FramedTape *tape)
{
	if (tape->current.data == NULL)
		return;

	if (tape->set->concurrent)
	{
		framedtape_free_buffer(tape, &tape->current);
		if (tape->reserved != NULL)
			MemoryContextDelete(tape->reserved);
		tape->set->nwriters--;
		return;
	}

	tape->set->writer = NULL;
	tape->current.data = NULL;
}

static void
framedtape_acquire_write_buffer(FramedTape *tape)
{
	FramedTapeSet *set = tape->set;

	if (set->concurrent)
	{
		tape->reserved = tempframe_reserve(set->context, 1);
		if (tape->reserved != NULL)
			tape->frame_size = COMPRESS_BLCKSZ;
		else if (set->nwriters < MANY_WRITERS)
			tape->frame_size = SMALL_FRAME_SIZE;
		else
			tape->frame_size = SMALL_FRAME_SIZE / 2;
		framedtape_alloc_buffer(tape, tape->reserved ? tape->reserved : set->context);
		set->nwriters++;
		return;
	}

	if (set->buffer == NULL)
	{
		/* A reservation ends with the set's context. */
		if (work_mem >= SORT_FRAME_BUFFERS * (COMPRESS_BLCKSZ / 1024) ||
			tempframe_reserve(set->context, SORT_FRAME_BUFFERS) != NULL)
			set->frame_size = COMPRESS_BLCKSZ;
		else
			set->frame_size = SMALL_FRAME_SIZE;
		set->buffer = MemoryContextAlloc(set->context, set->frame_size);
	}
	if (set->writer != NULL)
	{
		framedtape_flush(set->writer);
		framedtape_release_write_buffer(set->writer);
	}
	set->writer = tape;
	tape->current.data = set->buffer;
	tape->frame_size = set->frame_size;
}

static void
framedtape_finish_writing(FramedTape *tape)
{
	framedtape_flush(tape);
	framedtape_release_write_buffer(tape);
	tape->writing = false;
}

static void
framedtape_read_storage(FramedTape *tape, void *ptr, size_t size)
{
	if (LogicalTapeRead(tape->storage, ptr, size) != size)
		LogicalTapeReportDamage(tape->storage, "The tape ends too early.");
}

static void
framedtape_backspace_storage(FramedTape *tape, size_t size)
{
	if (LogicalTapeBackspace(tape->storage, size) != size)
		LogicalTapeReportDamage(tape->storage, "The tape begins too late.");
}

static void
framedtape_check_length(FramedTape *tape, size_t stored_len)
{
	if (stored_len > TEMPFRAME_MAX_STORED(tape->frame_size))
		LogicalTapeReportDamage(tape->storage, "The frame's length is invalid.");
}

/*
 * Make a frame current, reading it from where the storage is positioned.
 */
static void
framedtape_load(FramedTape *tape, int64 number)
{
	TapeFrame  *frame = &tape->current;
	TempFrameId id = {tape->stream, number};
	TempFrameHeader header;
	uint32		length_word;
	size_t		stored_len;
	size_t		len;
	char	   *stored;
	const char *problem;
	instr_time	start;

	if (tape->frozen)
	{
		TapeFrame	previous = tape->current;

		tape->current = tape->spare;
		tape->spare = previous;
		LogicalTapeTell(tape->storage, &frame->start.block, &frame->start.offset);
	}
	if (frame->data == NULL)
		framedtape_alloc_buffer(tape, tape->set->context);

	framedtape_read_storage(tape, &header, sizeof(header));
	stored_len = sizeof(header) + header.length;
	framedtape_check_length(tape, stored_len);

	stored = tempframe_scratch(stored_len);
	memcpy(stored, &header, sizeof(header));
	framedtape_read_storage(tape, stored + sizeof(header), header.length);
	framedtape_read_storage(tape, &length_word, sizeof(length_word));

	start = tempusage_start();
	problem = tempframe_decode(id, stored, stored_len,
							   frame->data, tape->frame_size, &len);
	if (problem == NULL && length_word != stored_len)
		problem = "The length that follows the frame does not match.";
	if (problem != NULL)
		LogicalTapeReportDamage(tape->storage, problem);
	tempusage_count_read(stored, start);

	frame->number = number;
	frame->len = len;
	if (tape->frozen)
		LogicalTapeTell(tape->storage, &frame->end.block, &frame->end.offset);
}

/*
 * Make any frame of a frozen tape current.
 *
 * The frames next to the current one, and the one last asked about, can be
 * found directly.  That covers what tuplesort.c does; to reach any other we
 * have to pass through all those in between.
 */
static void
framedtape_goto(FramedTape *tape, int64 number)
{
	Assert(tape->frozen);
	Assert(number >= 0 && number < tape->nframes);

	while (tape->current.number != number)
	{
		TapeFrame	from = tape->current;

		if (number == tape->spare.number)
		{
			tape->current = tape->spare;
			tape->spare = from;
		}
		else if (number == tape->mark_number)
		{
			LogicalTapeSeek(tape->storage,
							tape->mark_start.block, tape->mark_start.offset);
			framedtape_load(tape, number);
		}
		else if (number > from.number)
		{
			/* If no frame is current, the storage has just been rewound. */
			if (from.number >= 0)
				LogicalTapeSeek(tape->storage, from.end.block, from.end.offset);
			framedtape_load(tape, from.number + 1);
		}
		else
		{
			uint32		length_word;

			LogicalTapeSeek(tape->storage, from.start.block, from.start.offset);
			framedtape_backspace_storage(tape, sizeof(length_word));
			framedtape_read_storage(tape, &length_word, sizeof(length_word));
			framedtape_check_length(tape, length_word);
			framedtape_backspace_storage(tape, length_word + sizeof(length_word));
			framedtape_load(tape, from.number - 1);
		}
	}
}

/*
 * Create a compressed tape on top of a new, uncompressed one.
 */
FramedTape *
framedtape_create(FramedTapeSet *set, LogicalTape *storage)
{
	FramedTape *tape = MemoryContextAllocZero(set->context, sizeof(FramedTape));

	tape->set = set;
	tape->storage = storage;
	tempencoder_init(&tape->encoder, set->method);
	tape->stream = tempframe_new_stream();
	tape->writing = true;
	tape->current.number = -1;
	tape->spare.number = -1;
	tape->mark_number = -1;

	return tape;
}

/*
 * Likewise, on top of a tape imported from a worker.
 */
FramedTape *
framedtape_import(FramedTapeSet *set, LogicalTape *storage,
				  const TapeShare *share)
{
	FramedTape *tape = framedtape_create(set, storage);

	tape->stream = share->stream;
	tape->nframes = share->nframes;
	tape->frame_size = share->frame_size;

	return tape;
}

/*
 * The remaining functions implement their namesakes in logtape.c.  Reading and
 * writing are done for every tuple, so their common cases are kept apart.
 */

void
framedtape_close(FramedTape *tape)
{
	if (tape->writing)
		framedtape_release_write_buffer(tape);
	framedtape_free_buffer(tape, &tape->current);
	framedtape_free_buffer(tape, &tape->spare);
	LogicalTapeClose(tape->storage);
	pfree(tape);
}

static pg_noinline void
framedtape_write_slow(FramedTape *tape, const void *ptr, size_t size)
{
	TapeFrame  *frame = &tape->current;

	if (frame->data == NULL)
		framedtape_acquire_write_buffer(tape);

	while (size > 0)
	{
		size_t		n = Min((size_t) (tape->frame_size - frame->len), size);

		memcpy(frame->data + frame->len, ptr, n);
		frame->len += n;
		ptr = (const char *) ptr + n;
		size -= n;

		if (frame->len == tape->frame_size)
			framedtape_flush(tape);
	}
}

void
framedtape_write(FramedTape *tape, const void *ptr, size_t size)
{
	TapeFrame  *frame = &tape->current;
	int			len = frame->len;

	Assert(tape->writing);

	if (unlikely(frame->data == NULL || size >= (size_t) (tape->frame_size - len)))
		framedtape_write_slow(tape, ptr, size);
	else
	{
		frame->len += size;
		memcpy(frame->data + len, ptr, size);
	}
}

void
framedtape_rewind(FramedTape *tape, size_t buffer_size)
{
	if (tape->writing)
		framedtape_finish_writing(tape);
	else
	{
		Assert(tape->frozen);

		/* Rescans of a short tape need not decode anything. */
		if (tape->current.number == 0 || tape->spare.number == 0)
		{
			framedtape_seek(tape, 0, 0);
			return;
		}
	}

	/* Our frame buffer counts against the memory that the caller allows. */
	buffer_size -= Min(buffer_size, (size_t) tape->frame_size);
	LogicalTapeRewindForRead(tape->storage, buffer_size);

	tape->current.number = -1;
	tape->current.len = 0;
	tape->pos = 0;
}

void
framedtape_freeze(FramedTape *tape, TapeShare *share)
{
	Assert(tape->writing);

	framedtape_finish_writing(tape);
	LogicalTapeFreeze(tape->storage, share);
	tape->frozen = true;

	if (share)
	{
		share->compressed = true;
		share->frame_size = tape->frame_size;
		share->stream = tape->stream;
		share->nframes = tape->nframes;
	}
}

static pg_noinline size_t
framedtape_read_slow(FramedTape *tape, void *ptr, size_t size)
{
	TapeFrame  *frame = &tape->current;
	size_t		nread = 0;

	while (nread < size)
	{
		size_t		n;

		if (tape->pos == frame->len)
		{
			int64		next = frame->number + 1;

			if (next == tape->nframes)
				break;
			if (tape->frozen)
				framedtape_goto(tape, next);
			else
				framedtape_load(tape, next);
			tape->pos = 0;
		}

		n = Min((size_t) (frame->len - tape->pos), size - nread);
		memcpy((char *) ptr + nread, frame->data + tape->pos, n);
		tape->pos += n;
		nread += n;
	}

	return nread;
}

size_t
framedtape_read(FramedTape *tape, void *ptr, size_t size)
{
	int			pos = tape->pos;

	Assert(!tape->writing);

	if (unlikely(size >= (size_t) (tape->current.len - pos)))
		return framedtape_read_slow(tape, ptr, size);

	tape->pos += size;
	memcpy(ptr, tape->current.data + pos, size);

	return size;
}

size_t
framedtape_backspace(FramedTape *tape, size_t size)
{
	size_t		available = tape->pos;

	Assert(tape->frozen);

	while (available < size && tape->current.number > 0)
	{
		framedtape_goto(tape, tape->current.number - 1);
		available += tape->current.len;
	}

	size = Min(size, available);
	tape->pos = available - size;

	return size;
}

void
framedtape_seek(FramedTape *tape, int64 number, int offset)
{
	framedtape_goto(tape, number);

	if (offset < 0 || offset > tape->current.len)
		elog(ERROR, "invalid tape seek position");
	tape->pos = offset;
}

void
framedtape_tell(FramedTape *tape, int64 *number, int *offset)
{
	if (tape->current.number < 0)
		framedtape_goto(tape, 0);

	tape->mark_number = tape->current.number;
	tape->mark_start = tape->current.start;

	*number = tape->current.number;
	*offset = tape->pos;
}
