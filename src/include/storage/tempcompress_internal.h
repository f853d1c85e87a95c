/*-------------------------------------------------------------------------
 *
 * tempcompress_internal.h
 *	  What the files in storage/tempcompress know of each other.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/tempcompress_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_INTERNAL_H
#define TEMPCOMPRESS_INTERNAL_H

#include "lib/ilist.h"
#include "storage/tempcompress.h"

/*
 * A frame is this header followed by the payload, with no alignment.  The
 * payload of a raw frame is its data, and takes the place of data_len.
 */
typedef struct TempCompressHeader
{
	uint32		checksum;		/* of TempCompressFrameId and all that follows */
	unsigned	method:2;		/* TempCompression of the payload */
	unsigned	planes:1;		/* is it split into planes and the rest? */
	unsigned	stored_len:29;	/* of the whole frame */
	uint32		data_len;
} TempCompressHeader;

#define TEMPCOMPRESS_RAW_HEADER		offsetof(TempCompressHeader, data_len)

/* The space to encode "len" bytes in.  Codecs are quicker with some to spare. */
#define TEMPCOMPRESS_BOUND(len)		((len) + (len) / 128 + 1024)

/* Checksummed but not stored, so that a frame in another's place is noticed */
typedef struct TempCompressFrameId
{
	uint64		stream;
	int64		pos;
} TempCompressFrameId;

/* The memory that a process's writers may take, beyond their shares */
#define TEMPCOMPRESS_BUDGET			(384 * (int64) BLCKSZ)

typedef struct TempCompressEncoder TempCompressEncoder;
typedef struct TempCompressCache TempCompressCache;
typedef struct TempCompressSpace TempCompressSpace;

struct TempCompressSpill
{
	MemoryContext context;		/* holds this, and its writers */
	MemoryContextCallback callback;
	TempCompression method;
	bool		exempt;			/* from access.c's verdict? */
	TempCompressEncoder *encoder;
	size_t		frame_size;		/* the most that its readers can afford */
	dlist_head	writers;		/* those that have buffers */
	int64		allowance;		/* its addition to the budget */
	int64		borrowed;		/* what it has taken from the budget */
	int64		peak_borrowed;
	int64		cached;			/* the same, for cache.c */
	MemoryContextCallback cache_callback;
	int64		reserved;		/* see tempcompress_spill_reserve() */

	/* Only for TEMP_COMPRESSION_AUTO */
	TempCompressSpace *space;
	TempCompressLimit *limit;
};

/* codec.c */
extern size_t tempcompress_codec_compress(TempCompression method,
										  const char *src, size_t len, char *dst);
extern ssize_t tempcompress_codec_decompress(TempCompression method,
											 const char *src, size_t len,
											 char *dst, size_t capacity);

/* frame.c */
extern size_t tempcompress_frame_compress(TempCompression method, const char *data,
										  size_t len, char *frame);
extern size_t tempcompress_frame_raw(const char *data, size_t len, char *frame);
extern void tempcompress_frame_seal(char *frame, TempCompressFrameId id);
extern TempCompressHeader tempcompress_frame_header(const char *frame);
extern bool tempcompress_frame_fits(TempCompressHeader header, TempCompressMark mark,
									TempCompressMark end);
extern const char *tempcompress_frame_decode(const char *frame, size_t stored_len,
											 TempCompressFrameId id, char *data, size_t len);

/* encoder.c */
extern TempCompressEncoder *tempcompress_encoder_create(MemoryContext context,
														TempCompression method);
extern void tempcompress_encoder_reset(TempCompressEncoder *encoder);
extern void tempcompress_encoder_set_price(TempCompressEncoder *encoder, double price,
										   TempCompressLevel level);
extern bool tempcompress_encoder_meets(TempCompressEncoder *encoder, TempCompression method,
									   TempCompressLevel level);
extern size_t tempcompress_encode(TempCompressEncoder *encoder, const char *data,
								  size_t len, char *frame);

/* spill.c */
extern void tempcompress_spill_check_access(TempCompressSpill *spill);
extern int64 tempcompress_memory_room(void);
extern void tempcompress_memory_borrow(TempCompressSpill *spill, int64 size);
extern int64 tempcompress_reserved_space(void);

/* cache.c */
extern TempCompressCache *tempcompress_cache_create(TempCompressSpill *spill,
													TempCompressWindow *window,
													Size share);
extern bool tempcompress_cache_lookup(TempCompressCache *cache, int64 pos);
extern char *tempcompress_cache_alloc(TempCompressCache *cache, int64 pos, size_t len);
extern void tempcompress_cache_insert(TempCompressCache *cache, int64 pos);
extern void tempcompress_cache_free(TempCompressCache *cache);
extern void tempcompress_cache_shrink(void);
extern int64 tempcompress_cache_size(void);

/* usage.c */
extern instr_time tempcompress_usage_start(void);
extern void tempcompress_usage_coded(const char *frame, bool encoded, instr_time start);
extern void tempcompress_usage_note(TempCompressUsage *usage, const char *frame,
									size_t from, size_t to);
extern void tempcompress_usage_report(TempCompressUsage *usage);
extern void tempcompress_usage_reason(TempCompressReason reason);

#endif							/* TEMPCOMPRESS_INTERNAL_H */
