/*-------------------------------------------------------------------------
 *
 * device.c
 *	  What temp_file_compression = auto knows about the storage.
 *
 * Each spill has a "meter", which tells it the price of a stored byte.
 *
 * The meter also counts the bytes that the spill holds.  These counts are added
 * up for each file system, in shared memory, since all processes compete for it.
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
#include <sys/stat.h>

#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/procnumber.h"
#include "storage/shmem.h"
#include "storage/tempcompress_auto.h"
#include "storage/tempcompress_internal.h"
#include "utils/timestamp.h"

/* Any further file systems share the last slot. */
#define MAX_DEVICES			16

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

/* Processes share this many slots, in which to say that they use a disk. */
#define USER_SLOTS			16

/* Spills that hold less than this between them fit in any cache. */
#define MIN_CACHED			(1024 * 1024)

/* What we know of a disk's speed is out of date after so many milliseconds. */
#define PROBE_MAX_AGE		3000

/* The most by which a probe can raise the price, within a minute of the last */
#define PROBE_MAX_RISE		1.05

typedef struct TempCompressDevice
{
	pg_atomic_uint64 id;		/* st_dev + 1, or 0 if the slot is unused */
	pg_atomic_uint64 tallies[NUM_TEMPCOMPRESS_TALLIES];
	pg_atomic_uint64 used_at[USER_SLOTS];	/* these are TimestampTz */
	pg_atomic_uint64 probed_at;
	pg_atomic_uint64 picoseconds;	/* that a byte then took to write */
} TempCompressDevice;

dlist_head	tempcompress_meters = DLIST_STATIC_INIT(tempcompress_meters);

static TempCompressDevice *devices = NULL;
static TempCompressLoad load;
static instr_time switches_time;	/* when we last counted context switches */
static instr_time stall_time;	/* when we last had a stall, or forgot one */

static void
meter_cleanup(void *arg)
{
	TempCompressMeter *meter = arg;

	for (int i = 0; i < NUM_TEMPCOMPRESS_TALLIES; i++)
		tempcompress_meter_count(meter, i, -meter->tallies[i]);
	if (meter->processors > 0)
		pg_atomic_write_u64(&meter->device->used_at[MyProcNumber % USER_SLOTS], 0);
	if (!dlist_node_is_detached(&meter->node))
		dlist_delete_thoroughly(&meter->node);
}

/* A held cursor's memory is not freed when its process exits. */
static void
device_exit(int code, Datum arg)
{
	while (!dlist_is_empty(&tempcompress_meters))
		meter_cleanup(dlist_head_element(TempCompressMeter, node, &tempcompress_meters));
}

/*
 * Attach to the table of devices, at the start of a process.  It is small
 * enough to come out of the shared memory that is set aside for such things.
 */
void
tempcompress_device_init(void)
{
	bool		found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	devices = ShmemInitStruct("Temporary File Devices",
							  MAX_DEVICES * sizeof(TempCompressDevice), &found);
	for (int i = 0; !found && i < MAX_DEVICES; i++)
	{
		pg_atomic_init_u64(&devices[i].id, 0);
		for (int j = 0; j < USER_SLOTS; j++)
			pg_atomic_init_u64(&devices[i].used_at[j], 0);
		pg_atomic_init_u64(&devices[i].probed_at, 0);
		pg_atomic_init_u64(&devices[i].picoseconds, 0);
		for (int j = 0; j < NUM_TEMPCOMPRESS_TALLIES; j++)
			pg_atomic_init_u64(&devices[i].tallies[j], 0);
	}
	LWLockRelease(AddinShmemInitLock);

	on_shmem_exit(device_exit, 0);
}

TempCompressMeter *
tempcompress_meter_create(TempCompressSpill *spill)
{
	TempCompressMeter *meter = MemoryContextAllocZero(spill->context, sizeof(*meter));

	meter->spill = spill;
	meter->callback.func = meter_cleanup;
	meter->callback.arg = meter;
	MemoryContextRegisterResetCallback(spill->context, &meter->callback);

	return meter;
}

/*
 * Tie a meter to the file system of its first stream.
 */
static void
meter_attach(TempCompressMeter *meter, const TempCompressStorage *storage, void *owner)
{
	TempCompressDevice *device = devices;
	int64		offset = 0;
	struct stat st;

	if (meter->device != NULL)
		return;

	meter->unmanaged = storage->unmanaged;
	meter->directory = MemoryContextStrdup(meter->spill->context, storage->locate(owner, &offset));
	get_parent_directory(meter->directory);
	if (stat(meter->directory, &st) != 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not stat directory \"%s\": %m", meter->directory));

	for (; device < devices + MAX_DEVICES - 1; device++)
	{
		uint64		id = 0;

		if (pg_atomic_compare_exchange_u64(&device->id, &id, (uint64) st.st_dev + 1) ||
			id == (uint64) st.st_dev + 1)
			break;
	}
	meter->device = device;
	dlist_push_tail(&tempcompress_meters, &meter->node);
}

/*
 * Add to one of a spill's tallies.  "meter" may be NULL.
 */
void
tempcompress_meter_count(TempCompressMeter *meter, TempCompressTally tally, int64 bytes)
{
	if (meter == NULL || bytes == 0)
		return;

	meter->tallies[tally] += bytes;
	pg_atomic_fetch_add_u64(&meter->device->tallies[tally], bytes);

	if (tally == TEMPCOMPRESS_LOOSE)
	{
		int64		unpinned = meter->tallies[tally] - meter->tallies[TEMPCOMPRESS_PINNED];

		if (meter->shared || unpinned < 0)
			tempcompress_meter_count(meter, TEMPCOMPRESS_PINNED, unpinned);
	}
}

/*
 * Return a tally of all the spills on a meter's file system.
 */
int64
tempcompress_device_tally(TempCompressMeter *meter, TempCompressTally tally)
{
	return pg_atomic_read_u64(&meter->device->tallies[tally]);
}

/*
 * Count a stream that another process has written, and no longer counts.
 */
void
tempcompress_stream_adopt(TempCompressSpill *spill, const TempCompressStream *stream,
						  const TempCompressStorage *storage, void *owner)
{
	if (spill->meter == NULL)
		return;

	meter_attach(spill->meter, storage, owner);
	tempcompress_meter_count(spill->meter, TEMPCOMPRESS_HELD, stream->end.offset);
	tempcompress_meter_count(spill->meter, TEMPCOMPRESS_LOOSE, stream->loose);
}

/*
 * Stop counting a stream's bytes, if they go away before its spill does.
 */
void
tempcompress_stream_discard(TempCompressSpill *spill, const TempCompressStream *stream)
{
	tempcompress_meter_count(spill->meter, TEMPCOMPRESS_HELD, -stream->end.offset);
	tempcompress_meter_count(spill->meter, TEMPCOMPRESS_LOOSE, -stream->loose);
}

/*
 * Return the share of the kernel's cache that the spills on a meter's file
 * system hold, where 1 is as much as can stay there unwritten.
 */
double
tempcompress_meter_fill(TempCompressMeter *meter)
{
	int64		held = tempcompress_device_tally(meter, TEMPCOMPRESS_HELD);

	held = Min(held, MAX_PEERS * meter->tallies[TEMPCOMPRESS_HELD]);
	if (held < MIN_CACHED)
		return 0;
	if (meter->cache_size == 0)
	{
		meter->cache_size = Max(tempcompress_probe_memory(""), 1);
		elog(DEBUG1, "the kernel can cache %" PRId64 " MB of temporary files",
			 meter->cache_size / (1024 * 1024));
	}

	return held / (meter->cache_size * CACHE_SHARE);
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
meter_disk_price(TempCompressMeter *meter, TimestampTz now)
{
	TempCompressDevice *device = meter->device;
	uint64		then = pg_atomic_read_u64(&device->probed_at);

	if (!is_recent(then, now, PROBE_MAX_AGE) &&
		pg_atomic_compare_exchange_u64(&device->probed_at, &then, now))
	{
		double		before = pg_atomic_read_u64(&device->picoseconds);
		double		measured = 1000 * tempcompress_probe_disk(meter->directory);

		if (before > 0 && is_recent(then, now, SECS_PER_MINUTE * 1000))
			measured = Min(measured, before * PROBE_MAX_RISE);
		if (measured > 0)
			pg_atomic_write_u64(&device->picoseconds, measured);
		pg_atomic_write_u64(&device->probed_at, GetCurrentTimestamp());
	}

	return pg_atomic_read_u64(&device->picoseconds) / 1000.0;
}

/*
 * Return the number of processes that are spilling to a meter's disk, as far as
 * they have a processor each.  They compress side by side, but take turns at
 * the disk, so each has only that part of its speed.
 */
static int
meter_disk_users(TempCompressMeter *meter, TimestampTz now)
{
	pg_atomic_uint64 *used_at = meter->device->used_at;
	int			own = MyProcNumber % USER_SLOTS;
	int			users = 0;

	if (meter->processors == 0)
		meter->processors = tempcompress_probe_processors("");

	/* Mostly only read, so that the slots stay in everyone's cache. */
	if (!is_recent(pg_atomic_read_u64(&used_at[own]), now, PROBE_MAX_AGE / 10))
		pg_atomic_write_u64(&used_at[own], now);
	for (int i = 0; i < USER_SLOTS; i++)
		users += i == own || is_recent(pg_atomic_read_u64(&used_at[i]), now, PROBE_MAX_AGE);

	return Min(users, meter->processors);
}

/*
 * Return the price of the next bytes that a spill stores.
 */
double
tempcompress_meter_price(TempCompressMeter *meter, const TempCompressStorage *storage,
						 void *owner)
{
	if (tempcompress_time_since(stall_time) > MAX_CALM_SECONDS * NS_PER_S)
	{
		memset(&load, 0, sizeof(load));
		INSTR_TIME_SET_CURRENT(stall_time);
	}

	meter_attach(meter, storage, owner);

	/* Logical decoding keeps its spill from one transaction to the next. */
	if (meter->unmanaged && meter->tallies[TEMPCOMPRESS_HELD] < MIN_CACHED / MAX_PEERS)
	{
		meter->caught_up = false;
		meter->cache_size = 0;
	}

	/* If room is short, the price is of no interest, and a probe takes room. */
	if (!meter->squeezed)
	{
		double		fill = meter->caught_up ? 1 : tempcompress_meter_fill(meter);

		/* Start measuring before the kernel starts writing. */
		if (fill >= 0.5)
		{
			TimestampTz now = GetCurrentTimestamp();
			int			users = meter_disk_users(meter, now);

			meter->disk_price = users * meter_disk_price(meter, now);
		}
		if (fill >= 1)
			return Max(meter->disk_price, load.price);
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
 * Call this before a write, and pass the result to the next function.  "meter"
 * may be NULL.
 */
instr_time
tempcompress_meter_begin_write(TempCompressMeter *meter)
{
	instr_time	start = {0};

	if (meter != NULL)
	{
		if (tempcompress_time_since(switches_time) > SWITCHES_MAX_AGE)
			was_only_preempted();
		INSTR_TIME_SET_CURRENT(start);
	}

	return start;
}

/*
 * A write can be slow because of the storage, or because another process took
 * the CPU.  Compressing helps with the first and makes the second worse, so the
 * second is ignored.  Time in which we did not even sleep does count: the
 * kernel may have spent it reclaiming memory for our data.
 */
void
tempcompress_meter_end_write(TempCompressMeter *meter, instr_time start, size_t bytes)
{
	if (meter != NULL)
	{
		int64		time = tempcompress_time_since(start);

		/* The cost of a small write is that of the call, not of its bytes. */
		if (time > SLOW_WRITE ? was_only_preempted() : bytes < 4096)
			return;

		tempcompress_policy_note_write(&load, bytes, time);
		if (time >= MIN_STALL)
			INSTR_TIME_SET_CURRENT(stall_time);
	}
}
