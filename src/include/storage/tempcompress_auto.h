/*-------------------------------------------------------------------------
 *
 * tempcompress_auto.h
 *	  temp_file_compression = auto, for the files in storage/tempcompress.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/tempcompress_auto.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_AUTO_H
#define TEMPCOMPRESS_AUTO_H

#include "miscadmin.h"
#include "port/atomics.h"
#include "portability/instr_time.h"
#include "storage/tempcompress_internal.h"

/*
 * The "price" of a stored byte is the nanoseconds that it takes to move.  Below
 * this, no codec is worth its while on ordinary data.
 */
#define TEMPCOMPRESS_LOW_PRICE	1.0

/* What one codec makes of a spill's data */
typedef struct TempCompressYield
{
	float		cost;			/* time to encode a byte; 0 if never measured */
	float		ratio;			/* stored size / raw size */
	int64		age;			/* frames since it was last measured */
} TempCompressYield;

/* What a spill's method is chosen from */
typedef struct TempCompressPolicy
{
	TempCompression fast;		/* the codecs that we have; they may be the
								 * same */
	TempCompression best;
	TempCompression current;	/* the method that is believed to be quickest */
	TempCompressYield yields[NUM_TEMP_METHODS];
} TempCompressPolicy;

/* What a process has learned from its writes.  Starts as zeroes. */
typedef struct TempCompressLoad
{
	double		price;
	double		stall;			/* what is left of the last long write */
	double		average;		/* time for each byte, of late */

	/* Periods, at the end of which the price can fall */
	int64		period_bytes;	/* moved in this one */
	double		peak;			/* the highest average in it */
	double		dropped;		/* the price that we last gave up, or 0 */
	int			hold;			/* log2 of their length in PRICE_WINDOWs */
} TempCompressLoad;

/* What the server's spills have of one file system */
typedef struct TempCompressDisk
{
	pg_atomic_uint64 id;		/* st_dev + 1, or 0 if the slot is unused */
	pg_atomic_uint64 stored;	/* the sums of its accounts */
	pg_atomic_uint64 excess;
	pg_atomic_uint64 room;		/* see space.c */

	/* For device.c */
	pg_atomic_uint64 probed_at; /* a TimestampTz */
	pg_atomic_uint64 picoseconds;	/* that a byte then took to write */
} TempCompressDisk;

/* What one file or directory has of it */
typedef struct TempCompressAccount
{
	pg_atomic_uint64 disk;		/* its index + 1, or 0 if not known yet */
	pg_atomic_uint64 stored;
	pg_atomic_uint64 excess;
} TempCompressAccount;

/* Files for which there is no slot get the best codec. */
#define TEMPCOMPRESS_MAX_DISKS		64
#define TEMPCOMPRESS_MAX_ACCOUNTS	4096

/* All of this must be pg_atomic_uint64s.  They start as zeroes. */
typedef struct TempCompressShared
{
	TempCompressDisk disks[TEMPCOMPRESS_MAX_DISKS];
	pg_atomic_uint64 names[TEMPCOMPRESS_MAX_ACCOUNTS];	/* 0 if unused */
	TempCompressAccount accounts[TEMPCOMPRESS_MAX_ACCOUNTS];
	pg_atomic_uint64 verdicts[FLEXIBLE_ARRAY_MEMBER];	/* see access.c */
} TempCompressShared;

#define TEMPCOMPRESS_SHARED_SIZE \
	(offsetof(TempCompressShared, verdicts) + MaxBackends * sizeof(pg_atomic_uint64))

extern PGDLLIMPORT TempCompressShared *tempcompress_shared;

#define tempcompress_count(counter) ((int64) pg_atomic_read_u64(counter))

/* policy.c */
extern void tempcompress_policy_init(TempCompressPolicy *policy, bool have_lz4, bool have_zstd);
extern TempCompression tempcompress_policy_choose(TempCompressPolicy *policy, double price,
												  TempCompressLevel level);
extern bool tempcompress_policy_wants_rival(const TempCompressPolicy *policy);
extern void tempcompress_policy_note_frame(TempCompressPolicy *policy, TempCompression method,
										   size_t len, size_t stored_len, double time);
extern void tempcompress_policy_note_write(TempCompressLoad *load, size_t bytes, double time);

/* device.c */
extern double tempcompress_device_price(void);
extern instr_time tempcompress_device_begin_write(void);
extern void tempcompress_device_end_write(instr_time start, size_t bytes);
extern double tempcompress_device_expect(TempCompressDisk *disk, const char *path, int64 size);

/* probe.c */
extern int64 tempcompress_probe_memory(const char *root, int64 *cache_size);
extern double tempcompress_probe_disk(const char *directory);

/* space.c */
extern TempCompressSpace *tempcompress_space_create(MemoryContext context);
extern TempCompressLevel tempcompress_space_require(TempCompressSpace *space, const char *path,
													size_t len);
extern void tempcompress_space_note_frame(TempCompressSpace *space, TempCompressLevel level,
										  size_t len, size_t stored_len);
extern TempCompressDisk *tempcompress_space_disk(TempCompressSpace *space, int64 *size);

/* limit.c */
extern TempCompressLimit *tempcompress_limit_create(MemoryContext context);

/* Return where in its storage a stream has one of its stored bytes. */
static inline int64
tempcompress_stream_map(const TempCompressStream *stream, int64 offset)
{
	return offset < stream->settled.offset ? offset : offset + stream->gap;
}

/* Return the nanoseconds since "start". */
static inline int64
tempcompress_time_since(instr_time start)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, start);

	return INSTR_TIME_GET_NANOSEC(now);
}

#endif							/* TEMPCOMPRESS_AUTO_H */
