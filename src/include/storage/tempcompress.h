/*-------------------------------------------------------------------------
 *
 * tempcompress.h
 *	  Compression of temporary files.
 *
 * See src/backend/storage/tempcompress/README.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/tempcompress.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_H
#define TEMPCOMPRESS_H

#include "executor/instrument.h"

/*
 * The most data in a frame.  Less compresses worse and takes more system calls;
 * more gains little, and each file that is being written buffers this much.
 */
#ifndef COMPRESS_BLCKSZ
#define COMPRESS_BLCKSZ		(4 * BLCKSZ)
#endif

typedef enum TempCompression
{
	TEMP_COMPRESSION_NONE,
	TEMP_COMPRESSION_LZ4,
	TEMP_COMPRESSION_ZSTD,
	TEMP_COMPRESSION_AUTO,		/* one of those, chosen for each frame */
} TempCompression;

/* The number of methods that a frame can have */
#define NUM_TEMP_METHODS	(TEMP_COMPRESSION_ZSTD + 1)

/* Why "auto" has compressed a frame */
typedef enum TempCompressReason
{
	TEMPCOMPRESS_REASON_DATA,	/* that was quicker even in the kernel's cache */
	TEMPCOMPRESS_REASON_SPEED,
	TEMPCOMPRESS_REASON_ROOM,
	TEMPCOMPRESS_REASON_LIMIT,
	TEMPCOMPRESS_REASON_WITHHELD,	/* why any method has not */
	NUM_TEMPCOMPRESS_REASONS
} TempCompressReason;

/* The frames that got one method.  Times need track_io_timing. */
typedef struct TempCompressCounts
{
	int64		frames_written;
	int64		raw_bytes;		/* the data in those frames */
	int64		stored_bytes;	/* their size, with headers */
	int64		taken_back_bytes;	/* saved by applying the method later */
	int64		frames_read;
	instr_time	encode_time;
	instr_time	decode_time;
} TempCompressCounts;

typedef struct TempCompressUsage
{
	int64		changes;		/* goes up whenever anything else does */
	TempCompressCounts methods[NUM_TEMP_METHODS];
	uint32		reasons[NUM_TEMPCOMPRESS_REASONS];
} TempCompressUsage;

/* The least that "auto" must do with a frame, for the sake of space */
typedef enum TempCompressLevel
{
	TEMPCOMPRESS_ANY,			/* whatever is quickest */
	TEMPCOMPRESS_FAST,			/* the fast codec */
	TEMPCOMPRESS_BEST,			/* the one that stores least */
} TempCompressLevel;

/* Where a frame begins or ends */
typedef struct TempCompressMark
{
	int64		pos;			/* counting bytes of data */
	int64		offset;			/* counting stored bytes */
} TempCompressMark;

/* Where some of a stream's frames begin.  It starts as zeroes. */
typedef struct TempCompressIndex
{
	TempCompressMark *marks;	/* in order */
	int			nmarks;
	int64		spacing;		/* least distance between them */
} TempCompressIndex;

/* A sequence of frames.  It starts as zeroes, and can be copied. */
typedef struct TempCompressStream
{
	uint64		id;
	TempCompressMark end;

	/* For taking space back; see takeback.c */
	TempCompressMark settled;	/* the frames up to here have had "level" */
	int64		gap;			/* unused bytes in the storage after them */
	TempCompressLevel level;
} TempCompressStream;

/* A reader takes the header of the next frame along, and later reads it again. */
#define TEMPCOMPRESS_LOOKAHEAD	12

/* How the owner of a stream keeps its stored bytes.  Failures are ERRORs. */
typedef struct TempCompressStorage
{
	/* Returns less than "len" only if the rest is missing. */
	size_t		(*read) (void *owner, char *dst, size_t len, int64 offset);
	void		(*write) (void *owner, const char *src, size_t len, int64 offset);

	/* Returns the file that holds *offset, and changes that to the file's. */
	const char *(*locate) (void *owner, int64 *offset);

	/* Optional: these bytes are soon to be read. */
	void		(*prefetch) (void *owner, int64 offset, int64 len);

	/* Optional: the last write added this much data, before compression. */
	void		(*count) (void *owner, int64 raw_bytes);

	bool		interleaved;	/* in one file?  See writer_must_lag(). */
	bool		unlimited;		/* does temp_file_limit not apply? */
} TempCompressStorage;

/* The streams of one operation */
typedef struct TempCompressSpill TempCompressSpill;

typedef struct TempCompressFile TempCompressFile;
typedef struct TempCompressWriter TempCompressWriter;
typedef struct TempCompressReader TempCompressReader;

/*
 * Where a writer's next bytes go.  The owner keeps this in its own struct, which
 * saves a cache miss for each tuple if it writes to thousands of streams in turn.
 */
typedef struct TempCompressCursor
{
	char	   *next;			/* the end of the data in the writer's buffer */
	size_t		room;			/* what it takes to fill the frame */
	TempCompressWriter *writer;
} TempCompressCursor;

/* A file that can be made smaller, and all those of a spill */
typedef struct TempCompressLimitFile TempCompressLimitFile;
typedef struct TempCompressLimit TempCompressLimit;

/* Does that.  Returns false if it has stopped with more to do. */
typedef bool (*TempCompressShrinker) (void *owner, TempCompressLevel level);

/* What to save at a time, by compressing a file of this size a second time */
#define TEMPCOMPRESS_GOAL(size)		((size) / 12 + COMPRESS_BLCKSZ)

/* Should it stop, so that an interrupt can be taken? */
#define TEMPCOMPRESS_INTERRUPTED() \
	(INTERRUPTS_PENDING_CONDITION() && INTERRUPTS_CAN_BE_PROCESSED())

/* Decoded data that is ready to be read */
typedef struct TempCompressWindow
{
	const char *data;
	int64		pos;			/* of that data */
	size_t		len;
} TempCompressWindow;

/* Read from it, if it has all of the data. */
static inline bool
tempcompress_window_read(TempCompressWindow *window, int64 pos, void *ptr, size_t size)
{
	const char *src = window->data;

	if (unlikely(pos != window->pos || size > window->len || size == 0))
		return false;

	window->data += size;
	window->pos += size;
	window->len -= size;
	memcpy(ptr, src, size);

	return true;
}

/* GUC parameter */
extern PGDLLIMPORT int temp_file_compression;

extern PGDLLIMPORT int tempcompress_open_spills;

/* Like pgBufferUsage, this is never reset. */
extern PGDLLIMPORT TempCompressUsage pgTempCompressUsage;

/* Hook for the frames that this process itself writes or reads */
typedef void (*TempCompressUsage_hook_type) (const TempCompressUsage *usage);
extern PGDLLIMPORT TempCompressUsage_hook_type TempCompressUsage_hook;

/* codec.c */
extern bool tempcompress_method_supported(TempCompression method);
extern const char *tempcompress_method_name(TempCompression method);

/* spill.c */
extern TempCompressSpill *tempcompress_spill_create(MemoryContext parent,
													TempCompression method);
extern void tempcompress_spill_free(TempCompressSpill *spill);
extern void tempcompress_spill_allow_memory(TempCompressSpill *spill, Size size);
extern void tempcompress_spill_plan_merge(TempCompressSpill *spill, int nreaders, int64 memory);
extern Size tempcompress_spill_peak_memory(TempCompressSpill *spill);
extern void tempcompress_spill_relearn(TempCompressSpill *spill);
extern bool tempcompress_memory_is_scarce(void);
extern void tempcompress_spill_reserve(TempCompressSpill *spill, int64 size);
extern void tempcompress_spill_set_exempt(TempCompressSpill *spill);

/* writer.c */
extern void tempcompress_writer_create(TempCompressSpill *spill, TempCompressStream *stream,
									   TempCompressCursor *cursor, const TempCompressStorage *storage,
									   void *owner, Size share);
extern void tempcompress_write(TempCompressCursor *cursor, const void *ptr, size_t size);
extern void tempcompress_write_frame(TempCompressWriter *writer, const void *ptr,
									 size_t size);
extern size_t tempcompress_writer_peek(TempCompressWriter *writer, int64 pos,
									   void *ptr, size_t size);
extern void tempcompress_writer_drain(TempCompressWriter *writer, int64 offset);
extern int64 tempcompress_writer_recall(TempCompressWriter *writer);
extern void tempcompress_writer_flush(TempCompressWriter *writer);
extern void tempcompress_writer_free(TempCompressWriter *writer);
extern void tempcompress_writers_pause(TempCompressSpill *spill, bool for_long);

/* reader.c */
extern TempCompressReader *tempcompress_reader_create(MemoryContext context,
													  const TempCompressStream *stream,
													  const TempCompressStorage *storage,
													  void *owner);
extern void tempcompress_reader_use_index(TempCompressReader *reader,
										  TempCompressSpill *spill, TempCompressIndex *index);
extern void tempcompress_reader_use_cache(TempCompressReader *reader,
										  TempCompressSpill *spill, Size share);
extern TempCompressWindow *tempcompress_reader_window(TempCompressReader *reader);
extern void tempcompress_reader_mark(TempCompressReader *reader, TempCompressMark mark);
extern void tempcompress_reader_prefetch(TempCompressReader *reader, int64 distance);
extern size_t tempcompress_read(TempCompressReader *reader, int64 pos, void *ptr,
								size_t size);
extern size_t tempcompress_read_frame(TempCompressReader *reader, int64 pos, const char **data);
extern TempCompressMark tempcompress_reader_ahead(TempCompressReader *reader);
extern void tempcompress_reader_hint(TempCompressReader *reader, TempCompressMark mark);
extern void tempcompress_reader_forget(TempCompressReader *reader, int64 pos);
extern TempCompressMark tempcompress_reader_cut(TempCompressReader *reader, int64 pos, char *data);
extern void tempcompress_reader_free(TempCompressReader *reader);
pg_noreturn extern void tempcompress_report_damage(const char *path, int64 offset, const char *problem);

/* file.c */
extern void tempcompress_file_close(TempCompressFile *file);
extern size_t tempcompress_file_transfer(TempCompressFile *file, char *ptr, size_t size,
										 int64 offset, bool write);
extern const char *tempcompress_file_locate(TempCompressFile *file, int64 *offset);
extern int64 tempcompress_file_size(TempCompressFile *file);
extern void tempcompress_file_set_spill(TempCompressFile *file, TempCompressSpill *spill, int64 size);
extern void tempcompress_file_set_shrinker(TempCompressFile *file, TempCompressShrinker shrink,
										   void *owner);
extern void tempcompress_file_finish(TempCompressFile *file);
extern void tempcompress_file_changed(TempCompressFile *file);
extern int64 tempcompress_file_peak(TempCompressFile *file);
extern void tempcompress_file_truncate(TempCompressFile *file, int64 size);
extern void tempcompress_file_prefetch(TempCompressFile *file, int64 offset, int64 size);
extern void tempcompress_file_count(TempCompressFile *file, int64 raw_bytes);

/* usage.c */
extern void tempcompress_usage_add(TempCompressUsage *dst, const TempCompressUsage *add);
extern void tempcompress_usage_accum_diff(TempCompressUsage *dst,
										  const TempCompressUsage *add,
										  const TempCompressUsage *sub);
extern void tempcompress_totals_add(TempCompressTotals *dst, const TempCompressUsage *add);

/* space.c */
extern void tempcompress_space_set_shared(TempCompressSpill *spill);
extern void tempcompress_space_set_recycling(TempCompressSpill *spill);
extern bool tempcompress_space_grow(TempCompressSpill *spill, const char *path, int64 bytes);
extern void tempcompress_space_shrink(const char *path, int64 bytes);
extern void tempcompress_space_release_file(const char *path);
extern void tempcompress_space_release_directory(const char *path);

/* limit.c */
extern TempCompressLimitFile *tempcompress_limit_register(TempCompressSpill *spill, int file,
														  TempCompressShrinker shrink, void *owner);
extern void tempcompress_limit_changed(TempCompressLimitFile *entry);
extern void tempcompress_limit_unregister(TempCompressLimitFile *entry);
extern TempCompressLevel tempcompress_limit_make_room(TempCompressLimit *own, size_t len);

/* takeback.c */
extern bool tempcompress_take_back(TempCompressSpill *spill, TempCompressStream *stream,
								   TempCompressLevel level, int64 *goal,
								   TempCompressWriter *writer, TempCompressReader *reader,
								   const TempCompressStorage *storage, void *owner);
extern int64 tempcompress_stream_cut(TempCompressStream *stream, TempCompressMark mark);

#endif							/* TEMPCOMPRESS_H */
