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

#include "lib/ilist.h"
#include "portability/instr_time.h"
#include "storage/tempcompress.h"

/*
 * The "price" of a stored byte is the nanoseconds that it takes to move.  Below
 * this, no codec is worth its while on ordinary data.
 */
#define TEMPCOMPRESS_LOW_PRICE	1.0

/* When room is short, a stored byte is dearer than any time. */
#define TEMPCOMPRESS_NO_ROOM	1e9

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
	int			backoff;		/* log2 of their length in PRICE_WINDOWs */
} TempCompressLoad;

/* Stored bytes are counted for each spill, and for each file system. */
typedef enum TempCompressTally
{
	TEMPCOMPRESS_HELD,			/* all of them */
	TEMPCOMPRESS_LOOSE,			/* those that the best codec might shrink */
	TEMPCOMPRESS_PINNED,		/* of these, those that nobody can take back */
	NUM_TEMPCOMPRESS_TALLIES
} TempCompressTally;

/* A spill's use of its file system */
typedef struct TempCompressMeter
{
	TempCompressSpill *spill;
	MemoryContextCallback callback;
	dlist_node	node;			/* in tempcompress_meters */
	struct TempCompressDevice *device;	/* NULL before the first frame */
	char	   *directory;		/* that of the first file */
	bool		unmanaged;		/* as in TempCompressStorage */
	int64		tallies[NUM_TEMPCOMPRESS_TALLIES];
	int64		cache_size;		/* of the kernel; 0 if not asked for yet */
	double		disk_price;		/* as last measured, without any stalls */
	int			processors;		/* that we may use; 0 if not asked for yet */

	/* For room.c */
	dlist_head	holders;		/* those that may have space to give */
	bool		shared;			/* are loose bytes pinned from the start? */
	bool		squeezed;		/* must new frames get the best codec? */
	int64		free;			/* the free space, when we last looked */
	int64		held_then;		/* the device's tally at the time */
	int64		look_after;		/* bytes to move before we look again */
	bool		caught_up;		/* see tempcompress_catch_up() */
	int			nwaits;			/* for others to make room */
} TempCompressMeter;

extern PGDLLIMPORT dlist_head tempcompress_meters;

/* policy.c */
extern void tempcompress_policy_init(TempCompressPolicy *policy, bool have_lz4, bool have_zstd);
extern TempCompression tempcompress_policy_choose(TempCompressPolicy *policy, double price);
extern bool tempcompress_policy_wants_rival(const TempCompressPolicy *policy, double price);
extern bool tempcompress_policy_wants_rewrite(const TempCompressPolicy *policy, double price);
extern void tempcompress_policy_note_frame(TempCompressPolicy *policy, TempCompression method,
										   size_t len, size_t stored_len, double time);
extern void tempcompress_policy_note_write(TempCompressLoad *load, size_t bytes, double time);

/* device.c */
extern TempCompressMeter *tempcompress_meter_create(TempCompressSpill *spill);
extern void tempcompress_meter_count(TempCompressMeter *meter, TempCompressTally tally, int64 bytes);
extern int64 tempcompress_device_tally(TempCompressMeter *meter, TempCompressTally tally);
extern double tempcompress_meter_price(TempCompressMeter *meter,
									   const TempCompressStorage *storage, void *owner);
extern double tempcompress_meter_fill(TempCompressMeter *meter);
extern instr_time tempcompress_meter_begin_write(TempCompressMeter *meter);
extern void tempcompress_meter_end_write(TempCompressMeter *meter, instr_time start, size_t bytes);

/* probe.c */
extern int64 tempcompress_probe_memory(const char *root);
extern int	tempcompress_probe_processors(const char *root);
extern double tempcompress_probe_disk(const char *directory);

/* room.c */
extern void tempcompress_catch_up(TempCompressMeter *meter);
extern bool tempcompress_make_room(TempCompressMeter *meter, size_t len);
extern void tempcompress_watch_room(TempCompressMeter *meter);
extern void tempcompress_room_note_frame(TempCompressMeter *meter, TempCompressStream *stream,
										 bool loose);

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
