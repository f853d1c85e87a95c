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

#include "miscadmin.h"
#include "storage/procnumber.h"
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
 * disk.  Linux by default starts on that when a tenth of its cache is dirty, and
 * we need to be a little ahead of it.
 */
#define CACHE_SHARE			(1.0 / 12)

/* A spill is gone before much larger ones have pushed it out of the cache. */
#define MAX_PEERS			8

/* Spills that hold less than this between them fit in any cache. */
#define MIN_CACHED			(1024 * 1024)

/* What we know of a disk's speed is out of date after so many milliseconds. */
#define PROBE_MAX_AGE		3000

/* A process counts as using a disk for this long after it last did. */
#define USER_MAX_AGE		250

/* The most by which a probe can raise the price, within a minute of the last */
#define PROBE_MAX_RISE		1.05

/* What one spill knows */
struct TempCompressDevice
{
	int64		stored;			/* by this spill */
	int64		cache_size;		/* of the kernel; 0 if not asked for yet */
	double		fill;			/* 1 is as much as can stay there unwritten */
	double		disk_price;		/* as last measured, without any stalls */
	int			processors;		/* that we may use; 0 if not asked for yet */
	bool		rewritten;		/* see tempcompress_device_rewrite() */
};

static TempCompressLoad load;
static instr_time switches_time;	/* when we last counted context switches */
static instr_time stall_time;	/* when we last had a stall, or forgot one */

TempCompressDevice *
tempcompress_device_create(MemoryContext context)
{
	return MemoryContextAllocZero(context, sizeof(TempCompressDevice));
}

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
 * Return the number of processes that are spilling to a disk, as far as they
 * have a processor each.  They compress side by side, but take turns at the
 * disk, so each has only that part of its speed.
 */
static int
device_disk_users(TempCompressDevice *device, TempCompressDisk *disk, TimestampTz now)
{
	size_t		own = MyProcNumber % lengthof(disk->used_at);
	int			users = 0;

	if (device->processors == 0)
		device->processors = tempcompress_probe_processors("");

	/* Mostly only read, so that the slots stay in everyone's cache. */
	if (!is_recent(pg_atomic_read_u64(&disk->used_at[own]), now, USER_MAX_AGE / 10))
		pg_atomic_write_u64(&disk->used_at[own], now);
	for (size_t i = 0; i < lengthof(disk->used_at); i++)
		users += i == own || is_recent(pg_atomic_read_u64(&disk->used_at[i]), now, USER_MAX_AGE);

	return Min(users, device->processors);
}

/*
 * Return the least price that a spill must expect, as it is about to store more
 * in a file.  That is 0 for as long as it fits in the kernel's cache.
 */
double
tempcompress_device_expect(TempCompressDevice *device, TempCompressDisk *disk,
						   const char *path, size_t len)
{
	int64		stored = tempcompress_count(&disk->stored);

	device->stored += len;
	stored = Min(stored, MAX_PEERS * device->stored);

	/* A spill can outlast its files, and then starts afresh. */
	if (stored < MIN_CACHED)
	{
		*device = (TempCompressDevice)
		{
			.stored = device->stored
		};
		return 0;
	}

	if (device->cache_size == 0)
	{
		device->cache_size = Max(tempcompress_probe_memory(""), 1);
		elog(DEBUG1, "the kernel can cache %" PRId64 " MB of temporary files",
			 device->cache_size / (1024 * 1024));
	}
	device->fill = device->rewritten ? 1 : stored / (device->cache_size * CACHE_SHARE);

	/* Start measuring before the kernel starts writing. */
	if (device->fill >= 0.5)
	{
		TimestampTz now = GetCurrentTimestamp();

		device->disk_price = device_disk_users(device, disk, now) * device_disk_price(disk, path, now);
	}

	return device->fill >= 1 ? device->disk_price : 0;
}

/*
 * Take back for time rather than for room.  A spill begins raw, in case it stays
 * in the kernel's cache.  When it turns out not to, there is a moment in which
 * those frames can still be kept from going to a slow disk.  That is much work,
 * so a passing stall is no reason for it.
 */
void
tempcompress_device_rewrite(TempCompressSpill *spill)
{
	TempCompressDevice *device = spill->device;

	if (device->rewritten || device->fill < 1)
		return;

	if (device->fill > 2)
		device->rewritten = true;
	else if (tempcompress_encoder_wants_rewrite(spill->encoder, device->disk_price))
	{
		while (!device->rewritten && !INTERRUPTS_PENDING_CONDITION())
			device->rewritten = !tempcompress_files_shrink(spill->files, TEMPCOMPRESS_BEST);
	}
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
