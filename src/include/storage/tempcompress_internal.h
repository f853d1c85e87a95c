/*-------------------------------------------------------------------------
 *
 * tempcompress_internal.h
 *	  Frames and streams, for the code that stores them.
 *
 * Only storage/tempcompress and the owners of streams should include this.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempcompress_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_INTERNAL_H
#define TEMPCOMPRESS_INTERNAL_H

#include "lib/ilist.h"
#include "storage/fd.h"
#include "storage/tempcompress.h"

/*
 * A frame is this header followed by the payload, with no alignment.  The
 * payload of a raw frame is its data, and takes the place of data_len.
 */
typedef struct TempCompressHeader
{
	uint32		checksum;		/* of TempCompressFrameId and all that follows */
	unsigned	method:2,		/* TempCompression of the payload */
				planes:1,		/* is it split into planes and the rest? */
				stored_len:29;	/* of the whole frame */
	uint32		data_len;
} TempCompressHeader;

#define TEMPCOMPRESS_RAW_HEADER		offsetof(TempCompressHeader, data_len)
#define TEMPCOMPRESS_MAX_DATA		((1 << 28) - 1)

/* Limits on the number of leading bytes of each row that go into planes */
#define TEMPCOMPRESS_PLANES_MIN_WIDTH	12
#define TEMPCOMPRESS_PLANES_MAX_WIDTH	256

/* The most widths that tempcompress_planes_suggest_widths() returns */
#define TEMPCOMPRESS_PLANES_MAX_SUGGESTIONS	4

/* Packed planes must be followed by this many addressable bytes. */
#define TEMPCOMPRESS_PLANES_SLACK		8

/* The most space, slack included, that the planes of "len" bytes take */
#define TEMPCOMPRESS_PLANES_BOUND(len)	((len) + TEMPCOMPRESS_PLANES_MAX_WIDTH + 64)

/*
 * The space that it takes to encode "len" bytes.  The result is never larger
 * than a raw frame, but the codecs are quicker with room to spare.
 */
#define TEMPCOMPRESS_BOUND(len)		((len) + (len) / 128 + 1024)

/*
 * The identity of a frame.  It is checksummed but not stored, so an intact
 * frame that is found in another's place fails its check.
 */
typedef struct TempCompressFrameId
{
	uint64		stream;
	int64		pos;			/* of the frame's data in that stream */
} TempCompressFrameId;

/* The rows that were found in some data */
typedef struct TempCompressRows
{
	int			count;
	int			lead;			/* bytes before each row's length word */
	int			max_width;		/* the most that every row can supply */
	uint32	   *starts;			/* of the rows and their end, in a workspace */
} TempCompressRows;

/* How to encode with one method, and when to think again */
typedef struct TempCompressRecipe
{
	int			width;			/* number of byte planes, or 0 for none */
	bool		compress_planes;	/* pass them through the codec too? */
	int			frames_left;	/* until the next search */
	float		found_ratio;	/* stored / raw size, when last searched */
	float		recent_ratio;	/* moving average since then */
} TempCompressRecipe;

/* What has been learned about a spill's data.  Starts as zeroes. */
typedef struct TempCompressEncoder
{
	int			skip;			/* frames to store without trying */
	int			backoff;		/* what to set skip to next time */
	TempCompressRecipe recipes[NUM_TEMP_METHODS];
} TempCompressEncoder;

/* What one codec makes of a spill's data.  Times are in nanoseconds. */
typedef struct TempCompressYield
{
	float		cost;			/* time to encode a byte; 0 if never measured */
	float		ratio;			/* stored size / raw size */
	int64		age;			/* frames since it was last measured */
} TempCompressYield;

/* What a process has learned about its storage.  Starts as zeroes. */
typedef struct TempCompressLoad
{
	double		price;			/* time to expect for each byte moved */
	double		stall;			/* what is left of the last long transfer */
	double		average;		/* time for each byte, of late */

	/* Periods, at the end of which the price can fall */
	int64		period_bytes;	/* moved in this one */
	double		peak;			/* the highest average in it */
	double		dropped;		/* the price that we last gave up, or 0 */
	int			backoff;		/* log2 of their length in PRICE_WINDOWs */
} TempCompressLoad;

/* What a method is chosen from, besides the yields */
typedef struct TempCompressConditions
{
	bool		have_lz4;
	bool		have_zstd;
	TempCompression current;	/* the method last chosen */
	double		price;			/* see TempCompressLoad */
	double		limit_used;		/* fraction of temp_file_limit */
	double		disk_used;		/* fraction of the space that was free */
	double		cache_used;		/* that much, as a fraction of the cache */
} TempCompressConditions;

typedef enum TempCompressReason
{
	TEMPCOMPRESS_FOR_TIME,
	TEMPCOMPRESS_FOR_LIMIT,
	TEMPCOMPRESS_FOR_DISK,
} TempCompressReason;

typedef struct TempCompressChoice
{
	TempCompression method;		/* what is believed to be best */
	TempCompressReason reason;
	TempCompression next;		/* that, or another that is to be measured */
	TempCompression rival;		/* a codec to use instead if it does better */
	bool		search;			/* is it worth looking for a recipe? */
	double		price;			/* the one that was assumed */
} TempCompressChoice;

/* The space that a spill can use */
typedef struct TempCompressDisk
{
	int64		free;
	int64		most_free;		/* during the spill, or its statement */
	int64		cache_size;
	int64		recheck;		/* bytes to store before we look again */
} TempCompressDisk;

struct TempCompressSpill
{
	MemoryContext context;		/* holds this, and all that its streams have */
	MemoryContextCallback callback;
	dlist_node	node;			/* in shared_spills, or detached */
	int			pins;			/* one for each stream, and for the creator */
	dlist_head	streams;
	dlist_head	writers;		/* the streams that have a write buffer */
	TempCompressEncoder encoder;

	/* For TEMP_COMPRESSION_AUTO */
	TempCompressYield yields[NUM_TEMP_METHODS];
	TempCompressChoice choice;	/* the latest */
	TempCompressDisk disk;

	/* Memory; see memory.c */
	int64		allowance;		/* its addition to the budget */
	int64		buffered;		/* the size of its write buffers */
	int64		excess;			/* how much of that is beyond their shares */
	int64		peak_excess;

	/* The marks of all its streams */
	int			nmarks;
	int64		mark_spacing;	/* least distance between new ones */
};

typedef struct TempCompressStream TempCompressStream;

/*
 * How the owner of a stream keeps its bytes.  Offsets count the stream's
 * stored bytes, which are written in order.  Failures are ereport()ed.
 */
typedef struct TempCompressStorage
{
	/* Returns less than "len" only if the rest is missing. */
	size_t		(*read) (TempCompressStream *stream, char *dst, size_t len,
						 int64 offset);
	void		(*write) (TempCompressStream *stream, const char *src,
						  size_t len, int64 offset);

	/* Returns the file that holds *offset, and changes that to the file's. */
	const char *(*locate) (TempCompressStream *stream, int64 *offset);

	/* True if temp_file_limit and temp_tablespaces do not apply */
	bool		unmanaged;
} TempCompressStorage;

/*
 * One system call of BufFileTransferAt(), as its injection points see it.
 * Beforehand, a callback can reduce "size", or set "error" to make it fail.
 */
typedef struct BufFileTransfer
{
	const char *path;
	int			segment;
	int64		start;			/* offset in that segment */
	size_t		size;
	bool		write;
	int			error;			/* errno, or 0 */
} BufFileTransfer;

/* All that has been written to the segments of a BufFile */
typedef struct TempCompressSizes
{
	int64		raw;
	int64		stored;			/* 0 if the file is not compressed */
} TempCompressSizes;

/* The end of each segment of a shared file; see sizes.c */
typedef struct TempCompressTrailer
{
	TempCompressSizes sizes;
	uint64		check;			/* tells it from uncompressed data */
} TempCompressTrailer;

typedef enum TempCompressState
{
	TEMPCOMPRESS_OPEN,			/* can be appended to and read */
	TEMPCOMPRESS_FINISHED,		/* can only be read */
	TEMPCOMPRESS_BUSY,			/* at work, or stopped by an error */
} TempCompressState;

/* The place of a frame */
typedef struct TempCompressMark
{
	int64		pos;			/* of its data */
	int64		offset;			/* of its header */
} TempCompressMark;

/* A buffer for writing */
typedef struct TempCompressBuffer
{
	char	   *data;			/* NULL if there is none */
	uint32		size;
	uint32		used;
	uint32		share;			/* of the size, what the budget is spared */
} TempCompressBuffer;

/* The data of a frame that has been read, or a part of it */
typedef struct TempCompressEntry
{
	TempCompressStream *stream;
	dlist_node	stream_node;	/* in the stream's entries */
	dlist_node	cache_node;		/* in the process's cache, unless pinned */
	int64		pos;
	uint32		len;
	bool		exhausted;		/* did its last reader go on past the end? */
	uint64		last_used;		/* the process's bytes_read at the time */
	char		frame[FLEXIBLE_ARRAY_MEMBER];	/* laid out as a raw frame */
} TempCompressEntry;

struct TempCompressStream
{
	/*
	 * The cursor.  Inline reads and writes advance only this, and the other
	 * fields lag behind until tempcompress_stream_settle() is called.
	 */
	char	   *next;			/* the byte at the current position */
	uint32		readable;		/* bytes from there that may be read, */
	uint32		writable;		/* or written; one of these is zero */
	char	   *settled;		/* what "next" was when pos was set */

	int64		pos;			/* current position */
	int64		size;			/* amount of data, including the tail */
	int64		stored_size;	/* size of the frames, including "gather" */
	TempCompressState state;
	TempCompression method;		/* for writing; reading obeys the frames */
	uint64		id;				/* for TempCompressFrameId */
	const TempCompressStorage *storage;
	TempCompressSpill *spill;
	dlist_node	node;			/* in the spill's streams */

	/*
	 * The owner may change these.  A share is the memory that it would have
	 * used without compression.
	 */
	uint32		frame_size;		/* data in each frame, or 0 to let it vary */
	uint32		write_share;
	uint32		read_share;		/* only while there are no entries */
	bool		read_once;		/* does reading a frame destroy it? */

	/* Writing */
	dlist_node	writer_node;	/* in the spill's writers, or detached */
	TempCompressBuffer tail;	/* data that does not yet fill a frame */
	uint32		tail_limit;		/* how much of it will */
	TempCompressBuffer gather;	/* stored bytes that are yet to be written */
	int64		unwritten;		/* data put in frames since the last write */

	/* Reading */
	dclist_head entries;		/* in order of position; they do not overlap */
	TempCompressEntry *current; /* the one used last, or NULL */
	bool		jumped;			/* has it been read out of order? */
	TempCompressMark ahead;		/* the frame after the one last read */
	TempCompressHeader ahead_header;	/* its header, or zeroes */
	TempCompressMark *marks;	/* some of the frames, in order */
	int			nmarks;
};

/* The process's workspaces */
typedef enum TempCompressScratch
{
	TEMPCOMPRESS_SCRATCH_FRAME,
	TEMPCOMPRESS_SCRATCH_PLANES,
	TEMPCOMPRESS_SCRATCH_REST,
	TEMPCOMPRESS_SCRATCH_STARTS,
	TEMPCOMPRESS_SCRATCH_MATRIX,
	TEMPCOMPRESS_SCRATCH_CHANGES,
	TEMPCOMPRESS_SCRATCH_RIVAL,
	NUM_TEMPCOMPRESS_SCRATCH
} TempCompressScratch;

/* All that outlives a spill */
typedef struct TempCompressProcess
{
	MemoryContext context;
	void	   *scratch[NUM_TEMPCOMPRESS_SCRATCH];
	size_t		scratch_size[NUM_TEMPCOMPRESS_SCRATCH];
	void	   *zstd_compressor;
	void	   *zstd_decompressor;

	dlist_head	shared_spills;
	uint32		nstreams;		/* ever created */

	/* The budget; see memory.c */
	int64		allowance;		/* of all spills */
	int64		write_excess;
	int64		read_excess;

	dclist_head cache;			/* entries, most recently used first */
	uint64		bytes_read;		/* the clock by which they age */

	/* For TEMP_COMPRESSION_AUTO; see auto.c */
	TempCompressLoad load;
	instr_time	switches_time;	/* when we last got these two counts */
	int64		voluntary_switches;
	int64		involuntary_switches;
	int64		statement;		/* start of the last one that spilled, */
	int64		most_free;		/* and the most free space that it saw */
} TempCompressProcess;

extern PGDLLIMPORT TempCompressProcess tempcompress_process;

/* codec.c */
extern size_t tempcompress_codec_compress(TempCompression method,
										  const char *src, size_t len, char *dst);
extern ssize_t tempcompress_codec_decompress(TempCompression method,
											 const char *src, size_t len,
											 char *dst, size_t capacity);

/* frame.c */
extern size_t tempcompress_frame_compress(TempCompression method,
										  const char *data, size_t len,
										  char *frame);
extern size_t tempcompress_frame_split(TempCompression method,
									   const char *data, size_t len,
									   const TempCompressRows *rows, int width,
									   bool compress_planes, char *frame);
extern size_t tempcompress_frame_raw(const char *data, size_t len, char *frame);
extern void tempcompress_frame_seal(char *frame, TempCompressFrameId id);
extern const char *tempcompress_frame_decode(const char *frame, size_t stored_len,
											 TempCompressFrameId id,
											 char *data, size_t len);

/* encoder.c */
extern size_t tempcompress_encode(TempCompressEncoder *encoder,
								  TempCompression method,
								  const char *data, size_t len, char *frame);

/* policy.c */
extern void tempcompress_policy_note_transfer(TempCompressLoad *load, size_t bytes,
											  double time);
extern void tempcompress_policy_note_frame(TempCompressYield *yields,
										   TempCompression method, size_t len,
										   size_t stored_len, double time);
extern TempCompressChoice tempcompress_policy_choose(const TempCompressConditions *conditions,
													 const TempCompressYield *yields);

/* auto.c */
extern instr_time tempcompress_auto_begin_transfer(void);
extern void tempcompress_auto_end_transfer(instr_time start, size_t bytes);
extern size_t tempcompress_auto_encode(TempCompressStream *stream,
									   const char *data, size_t len, char *frame);

/* planes.c */
extern bool tempcompress_planes_find_rows(const char *data, size_t len,
										  TempCompressRows *rows);
extern int	tempcompress_planes_suggest_widths(const char *data,
											   const TempCompressRows *rows,
											   int *widths);
extern size_t tempcompress_planes_split(const char *data, size_t len,
										const TempCompressRows *rows, int width,
										char *planes, char *rest, size_t *rest_len);
extern ssize_t tempcompress_planes_join(const char *planes, size_t planes_len,
										const char *rest, size_t rest_len,
										char *data, size_t capacity);

/* planes_pack.c */
extern uint8 *tempcompress_planes_pack(uint8 *plane, int count, uint8 *out);
extern const uint8 *tempcompress_planes_unpack(const uint8 *in, const uint8 *end,
											   uint8 *plane, int count);

/* planes_recipe.c */
extern void tempcompress_recipe_review(TempCompressRecipe *recipe,
									   TempCompression method,
									   const char *data, size_t len, char *frame);
extern size_t tempcompress_recipe_follow(TempCompressRecipe *recipe,
										 TempCompression method,
										 const char *data, size_t len, char *frame);

/* memory.c */
extern void *tempcompress_scratch(TempCompressScratch which, size_t size);
extern void tempcompress_tail_alloc(TempCompressStream *stream);
extern void tempcompress_gather_alloc(TempCompressStream *stream);
extern void tempcompress_buffers_free(TempCompressStream *stream);
extern bool tempcompress_buffers_scarce(TempCompressSpill *spill);
extern TempCompressEntry *tempcompress_cache_lookup(TempCompressStream *stream);
extern TempCompressEntry *tempcompress_cache_alloc(TempCompressStream *stream,
												   int64 pos, size_t len);
extern TempCompressEntry *tempcompress_cache_insert(TempCompressEntry *entry);
extern void tempcompress_cache_forget(TempCompressStream *stream);

/* marks.c */
extern void tempcompress_marks_add(TempCompressStream *stream,
								   TempCompressMark mark);
extern TempCompressMark tempcompress_marks_search(TempCompressStream *stream);
extern void tempcompress_marks_free(TempCompressStream *stream);
extern void tempcompress_marks_truncate(TempCompressStream *stream);

/* stream.c */
extern void tempcompress_stream_init(TempCompressStream *stream,
									 TempCompressSpill *spill,
									 const TempCompressStorage *storage,
									 TempCompression method);
extern void tempcompress_stream_open(TempCompressStream *stream, int64 stored_size);
extern void tempcompress_stream_flush(TempCompressStream *stream);
extern void tempcompress_stream_export(TempCompressStream *stream);
extern void tempcompress_stream_forget(TempCompressStream *stream);
extern void tempcompress_stream_close(TempCompressStream *stream);
extern void tempcompress_stream_settle(TempCompressStream *stream);
extern bool tempcompress_stream_seek(TempCompressStream *stream, int64 pos);
extern size_t tempcompress_stream_read_slow(TempCompressStream *stream,
											char *ptr, size_t size);
extern void tempcompress_stream_write_slow(TempCompressStream *stream,
										   const char *ptr, size_t size);
extern void tempcompress_stream_resume(TempCompressStream *stream, uint64 id,
									   int64 size, int64 stored_size);
extern int64 tempcompress_stream_truncate(TempCompressStream *stream, int64 size);

/* sizes.c */
extern void tempcompress_sizes_write(File file, int64 offset, TempCompressSizes sizes);
extern TempCompressSizes tempcompress_sizes_read(const char *path, int64 size);
extern bool tempcompress_sizes_report(const char *path, int64 size,
									  TempCompressSizes sizes);

/* storage/file/fd.c */
extern void FileNoteCompressedSizes(File file, TempCompressSizes sizes);

/* usage.c */
extern instr_time tempcompress_usage_start(void);
extern void tempcompress_usage_count(const char *frame, bool write,
									 instr_time start);

static inline TempCompressHeader
tempcompress_frame_header(const char *frame)
{
	TempCompressHeader header;

	memcpy(&header, frame, TEMPCOMPRESS_RAW_HEADER);
	if (header.method == TEMP_COMPRESSION_NONE)
		header.data_len = header.stored_len - TEMPCOMPRESS_RAW_HEADER;
	else
		memcpy(&header, frame, sizeof(header));

	return header;
}

static inline int64
tempcompress_stream_tell(const TempCompressStream *stream)
{
	return stream->pos + (stream->next - stream->settled);
}

/*
 * Read from the current position.  Returns less than "size" only at the end.
 */
static inline size_t
tempcompress_stream_read(TempCompressStream *stream, void *ptr, size_t size)
{
	const char *src = stream->next;

	if (unlikely(size >= stream->readable))
		return tempcompress_stream_read_slow(stream, (char *) ptr, size);

	stream->next += size;
	stream->readable -= size;
	memcpy(ptr, src, size);

	return size;
}

/*
 * Append to the stream.  The current position must be the end.
 */
static inline void
tempcompress_stream_write(TempCompressStream *stream, const void *ptr, size_t size)
{
	char	   *dst = stream->next;

	if (unlikely(size >= stream->writable))
	{
		tempcompress_stream_write_slow(stream, (const char *) ptr, size);
		return;
	}

	stream->next += size;
	stream->writable -= size;
	memcpy(dst, ptr, size);
}

#endif							/* TEMPCOMPRESS_INTERNAL_H */
