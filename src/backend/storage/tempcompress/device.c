/*-------------------------------------------------------------------------
 *
 * device.c
 *	  What temp_file_compression = auto knows about the storage.
 *
 * That comes down to the price of a stored byte, which we learn from our writes.
 * For a spill that is outgrowing the kernel's cache, we also time the disk.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/device.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <sys/resource.h>

#include "storage/tempcompress_auto.h"
#include "utils/timestamp.h"

/* A write that takes this many nanoseconds may have lost the CPU. */
#define SLOW_WRITE			100000

/* To tell, we need a count of context switches that is no older than this. */
#define SWITCHES_MAX_AGE	500000

/* If no write has taken this long for some seconds, we forget the last stall. */
#define MIN_STALL			NS_PER_MS
#define MAX_CALM_SECONDS	3

/*
 * Writes drain in the background, so no wait warns us that they are going to
 * disk.  We need to be a little ahead of the kernel's threshold for that.
 */
#define DIRTY_SHARE			(5.0 / 6)

/* Spills that have this share of the cache may well have to be read from disk. */
#define CACHE_SHARE			(1.0 / 4)

/* A spill is gone before much larger ones have pushed it out of the cache. */
#define MAX_PEERS			8

/* Spills that hold less than this between them fit in any cache. */
#define MIN_CACHED			(1024 * 1024)

/* What we know of a disk's speed is out of date after so many milliseconds. */
#define PROBE_MAX_AGE		3000

/* The most by which a probe can raise the price, within a minute of the last */
#define PROBE_MAX_RISE		1.05

static TempCompressLoad load;
static instr_time switches_time;	/* when we last counted context switches */
static instr_time stall_time;	/* when we last had a stall, or forgot one */

/* Others may have read the clock after us, and it can also be set back. */
static bool
is_recent(TimestampTz then, TimestampTz now, int milliseconds)
{
	return i64abs(now - then) < milliseconds * INT64CONST(1000);
}

/*
 * Return the price of a byte that goes to disk.  One process at a time measures
 * it for all, and the others make do with the figure before.
 *
 * A probe that queues behind other writes, our own above all, says little about
 * the disk's speed.  So a quick one is believed at once, and slow ones only by
 * degrees.  If others really hold us up, our own writes will tell.
 */
static double
device_disk_price(TempCompressDisk *disk, const char *path, TimestampTz now)
{
	uint64		then = pg_atomic_read_u64(&disk->probed_at);

	if (!is_recent(then, now, PROBE_MAX_AGE) &&
		pg_atomic_compare_exchange_u64(&disk->probed_at, &then, now))
	{
		char		directory[MAXPGPATH];
		double		before = pg_atomic_read_u64(&disk->picoseconds);
		double		measured;

		strlcpy(directory, path, sizeof(directory));
		get_parent_directory(directory);
		measured = 1000 * tempcompress_probe_disk(directory);
		if (before > 0 && is_recent(then, now, SECS_PER_MINUTE * 1000))
			measured = Min(measured, before * PROBE_MAX_RISE);
		if (measured > 0)
			pg_atomic_write_u64(&disk->picoseconds, measured);
		pg_atomic_write_u64(&disk->probed_at, GetCurrentTimestamp());
	}

	return pg_atomic_read_u64(&disk->picoseconds) / 1000.0;
}

/*
 * Return the least price to expect for a file of a spill that has had "size"
 * bytes so far.  That is 0 for as long as the kernel need not write it.
 */
double
tempcompress_device_expect(TempCompressDisk *disk, const char *path, int64 size)
{
	static TimestampTz asked_at = 0;
	static int64 dirty_size;
	static int64 cache_size;
	TimestampTz now;
	double		price;

	size = Min(tempcompress_count(&disk->stored), MAX_PEERS * size);
	if (size < MIN_CACHED)
		return 0;

	/* Asking takes as long as a small spill. */
	now = GetCurrentTimestamp();
	if (!is_recent(asked_at, now, PROBE_MAX_AGE))
	{
		dirty_size = tempcompress_probe_memory("", &cache_size);
		asked_at = now;
		elog(DEBUG1, "the kernel can cache %" PRId64 " MB of temporary files, and writes them beyond %" PRId64 " MB",
			 cache_size / (1024 * 1024), dirty_size / (1024 * 1024));
	}

	/* Start measuring before the kernel starts writing. */
	if (size < dirty_size * DIRTY_SHARE / 2)
		return 0;
	price = device_disk_price(disk, path, now);

	/* To read a byte back is worse than to write it, as we have to wait. */
	return size < dirty_size * DIRTY_SHARE ? 0 : size < cache_size * CACHE_SHARE ? price : 3 * price;
}

/*
 * Return the price of a stored byte, going by the process's writes.
 */
double
tempcompress_device_price(void)
{
	if (tempcompress_time_since(stall_time) > MAX_CALM_SECONDS * NS_PER_S)
	{
		memset(&load, 0, sizeof(load));
		INSTR_TIME_SET_CURRENT(stall_time);
	}

	return load.price;
}

/*
 * Return whether the process has been preempted, and has not slept, since the
 * last call.  Where context switches are not counted, that is never.
 */
static bool
was_only_preempted(void)
{
	bool		result = false;
#ifndef WIN32
	static struct rusage before;
	struct rusage now;

	if (getrusage(RUSAGE_SELF, &now) == 0)
	{
		result = now.ru_nivcsw > before.ru_nivcsw && now.ru_nvcsw == before.ru_nvcsw;
		before = now;
	}
#endif
	INSTR_TIME_SET_CURRENT(switches_time);

	return result;
}

/*
 * Call this before a write, and pass the result to the next function.
 */
instr_time
tempcompress_device_begin_write(void)
{
	instr_time	start;

	if (tempcompress_time_since(switches_time) > SWITCHES_MAX_AGE)
		was_only_preempted();
	INSTR_TIME_SET_CURRENT(start);

	return start;
}

/*
 * A write can be slow because of the storage, or because another process took
 * the CPU.  Compressing helps with the first and makes the second worse, so the
 * second is ignored.  Time in which we did not even sleep does count: the
 * kernel may have spent it reclaiming memory for our data.
 */
void
tempcompress_device_end_write(instr_time start, size_t bytes)
{
	int64		time = tempcompress_time_since(start);

	/* The cost of a small write is that of the call, not of its bytes. */
	if (time > SLOW_WRITE ? was_only_preempted() : bytes < 4096)
		return;

	tempcompress_policy_note_write(&load, bytes, time);
	if (time >= MIN_STALL)
		INSTR_TIME_SET_CURRENT(stall_time);
}
