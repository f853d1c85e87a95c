/*-------------------------------------------------------------------------
 *
 * auto.c
 *	  The measurements behind temp_file_compression = auto.
 *
 * This tells policy.c how slow the storage is, how much room there is, and
 * what the codecs achieve, and encodes frames as it is told in return.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/auto.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <sys/resource.h>
#ifndef WIN32
#include <sys/statvfs.h>
#endif

#include "access/parallel.h"
#include "access/xact.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/tempcompress_internal.h"
#include "utils/guc.h"

/* A transfer that takes this many nanoseconds may have lost the CPU. */
#define SLOW_TRANSFER		100000

/* To tell, we need a count of context switches that is no older than this. */
#define SWITCHES_MAX_AGE	500000

/* After this many seconds without a transfer, what we knew is out of date. */
#define MAX_QUIET_SECONDS	60

/* Others use the disk too, so we look again after storing either of these. */
#define RECHECK_BYTES		(256 * 1024)
#define RECHECK_FRACTION	1024	/* of the free space */

static TempCompressProcess *const process = &tempcompress_process;

static int64
nanoseconds_between(instr_time start, instr_time end)
{
	INSTR_TIME_SUBTRACT(end, start);

	return INSTR_TIME_GET_NANOSEC(end);
}

/*
 * Return whether the process has been preempted, and has not slept, since the
 * last call.  Where context switches are not counted, that is never.
 */
static bool
was_only_preempted(instr_time now)
{
	bool		result = false;
#ifndef WIN32
	struct rusage usage;

	if (getrusage(RUSAGE_SELF, &usage) == 0)
	{
		result = usage.ru_nivcsw > process->involuntary_switches &&
			usage.ru_nvcsw == process->voluntary_switches;
		process->involuntary_switches = usage.ru_nivcsw;
		process->voluntary_switches = usage.ru_nvcsw;
	}
#endif
	process->switches_time = now;

	return result;
}

/*
 * Call this before a read or write, and pass the result to the next function.
 */
instr_time
tempcompress_auto_begin_transfer(void)
{
	instr_time	now;
	int64		age;

	INSTR_TIME_SET_CURRENT(now);
	age = nanoseconds_between(process->switches_time, now);

	if (age > MAX_QUIET_SECONDS * NS_PER_S)
		memset(&process->load, 0, sizeof(process->load));
	if (age > SWITCHES_MAX_AGE)
		was_only_preempted(now);

	return now;
}

/*
 * A transfer can be slow because of the storage, or because another process
 * took the CPU.  Compressing helps with the first and makes the second worse,
 * so the second is ignored.  Time in which we did not even sleep does count:
 * the kernel may have spent it reclaiming memory for our data.
 */
void
tempcompress_auto_end_transfer(instr_time start, size_t bytes)
{
	instr_time	now;
	int64		time;

	INSTR_TIME_SET_CURRENT(now);
	time = nanoseconds_between(start, now);

	if (time <= SLOW_TRANSFER || !was_only_preempted(now))
		tempcompress_policy_note_transfer(&process->load, bytes, time);
}

/*
 * Return the bytes that are free in the directory that has a file, or will
 * have it.  If we cannot tell, assume that there is no end to them.
 */
static int64
get_free_space(const char *path)
{
	char		directory[MAXPGPATH];
#ifndef WIN32
	struct statvfs info;
#else
	ULARGE_INTEGER available;
#endif

	strlcpy(directory, path, sizeof(directory));
	get_parent_directory(directory);

#ifndef WIN32
	/* A file system without a limit has no blocks at all. */
	if (statvfs(directory, &info) == 0 && info.f_blocks > 0)
		return (int64) info.f_bavail * info.f_frsize;
#else
	if (GetDiskFreeSpaceEx(directory, &available, NULL, NULL))
		return available.QuadPart;
#endif

	return PG_INT64_MAX;
}

/*
 * Return the least free space of the temporary tablespaces.  They are used in
 * turn, so what we waste in one can push a file's next segment into another.
 */
static int64
get_tablespaces_free_space(void)
{
	Oid			tablespaces[64];
	int			count = 0;
	int64		least = PG_INT64_MAX;

	PrepareTempTablespaces();
	if (TempTablespacesAreSet())
		count = GetTempTablespaces(tablespaces, lengthof(tablespaces));

	for (int i = 0; i < count; i++)
	{
		char		path[MAXPGPATH];
		int64		space;

		TempTablespacePath(path, OidIsValid(tablespaces[i]) ?
						   tablespaces[i] : MyDatabaseTableSpace);
		space = get_free_space(path);
		least = Min(least, space);
	}

	return least;
}

/*
 * Return the bytes of memory in which the kernel could cache files.  If we
 * cannot tell, assume that there is no end to it.
 */
static int64
get_cache_size(void)
{
	int64		size = PG_INT64_MAX;
#ifdef __linux__
	FILE	   *file = AllocateFile("/proc/meminfo", "r");
	char		line[128];
	long long	kilobytes;

	if (file == NULL)
		return size;

	while (size == PG_INT64_MAX && fgets(line, sizeof(line), file))
	{
		if (sscanf(line, "MemAvailable: %lld kB", &kilobytes) == 1)
			size = kilobytes * 1024;
	}
	FreeFile(file);
#endif

	return size;
}

/*
 * Bring a spill's knowledge of the free space up to date.
 */
static void
check_disk(TempCompressStream *stream, TempCompressDisk *disk)
{
	int64		offset = stream->stored_size;

	if (disk->cache_size == 0)
		disk->cache_size = get_cache_size();

	disk->free = get_free_space(stream->storage->locate(stream, &offset));

	if (!stream->storage->unmanaged)
	{
		int64		elsewhere = get_tablespaces_free_space();

		disk->free = Min(disk->free, elsewhere);

		/* The spills of a statement have one share between them. */
		if (process->statement != GetCurrentStatementStartTimestamp())
		{
			process->statement = GetCurrentStatementStartTimestamp();
			process->most_free = 0;
		}
		process->most_free = Max(process->most_free, disk->free);
		disk->most_free = Max(disk->most_free, process->most_free);
	}

	disk->most_free = Max(disk->most_free, disk->free);
	disk->recheck = Min(disk->free / RECHECK_FRACTION, RECHECK_BYTES);
}

/*
 * Set disk_used and cache_used from the space that has gone since we began to
 * spill.  The stream is about to store up to "len" bytes.
 *
 * It does not matter who took it.  That way the processes that spill at one
 * time have a single share between them.
 */
static void
measure_disk(TempCompressStream *stream, size_t len,
			 TempCompressConditions *conditions)
{
	TempCompressDisk *disk = &stream->spill->disk;
	double		held = GetTemporaryFilesSize() + len;
	double		taken;

	disk->recheck -= len;
	if (disk->recheck < 0)
		check_disk(stream, disk);

	taken = Max(disk->most_free - disk->free, held);
	conditions->cache_used = taken / (disk->cache_size + 1.0);

	/*
	 * Workers can start one after the other, each unaware of what the rest
	 * hold.  Let all that there can be have two shares.
	 */
	if (IsParallelWorker())
		taken = Max(taken, held * (max_parallel_workers / 2));

	conditions->disk_used = taken / (disk->most_free + 1.0);
}

/*
 * Like tempcompress_encode(), but tell the policy how it went.  Giving up on
 * the data is for the policy to decide, so this never skips a frame.
 */
static size_t
encode_and_measure(TempCompressSpill *spill, TempCompression method,
				   const char *data, size_t len, char *frame)
{
	size_t		stored_len = 0;
	int64		time = 0;

	if (method != TEMP_COMPRESSION_NONE)
	{
		TempCompressRecipe *recipe = &spill->encoder.recipes[method];
		instr_time	start;
		instr_time	end;

		if (spill->choice.search)
			tempcompress_recipe_review(recipe, method, data, len, frame);

		INSTR_TIME_SET_CURRENT(start);
		if (spill->choice.search)
			stored_len = tempcompress_recipe_follow(recipe, method, data, len, frame);
		else
			stored_len = tempcompress_frame_compress(method, data, len, frame);
		INSTR_TIME_SET_CURRENT(end);
		time = nanoseconds_between(start, end);
	}

	tempcompress_policy_note_frame(spill->yields, method, len,
								   stored_len > 0 ? stored_len : len, time);

	return stored_len;
}

/*
 * Like tempcompress_encode(), with the method that is best for now.
 */
size_t
tempcompress_auto_encode(TempCompressStream *stream, const char *data, size_t len,
						 char *frame)
{
	static const char *const reasons[] = {
		[TEMPCOMPRESS_FOR_TIME] = "time",
		[TEMPCOMPRESS_FOR_LIMIT] = "limit",
		[TEMPCOMPRESS_FOR_DISK] = "disk",
	};
	TempCompressSpill *spill = stream->spill;
	TempCompressConditions conditions = {
		.have_lz4 = tempcompress_method_supported(TEMP_COMPRESSION_LZ4),
		.have_zstd = tempcompress_method_supported(TEMP_COMPRESSION_ZSTD),
		.current = spill->choice.method,
		.price = process->load.price,
	};
	TempCompressChoice choice;
	size_t		stored_len;

	measure_disk(stream, len, &conditions);
	if (temp_file_limit >= 0 && !stream->storage->unmanaged)
		conditions.limit_used = (GetTemporaryFilesSize() + len) / (temp_file_limit * 1024.0 + 1);

	choice = tempcompress_policy_choose(&conditions, spill->yields);

	if (choice.method != spill->choice.method || choice.reason != spill->choice.reason)
		ereport(DEBUG1,
				errmsg_internal("temporary file compression changed from %s to %s, reason: %s",
								tempcompress_method_name(spill->choice.method),
								tempcompress_method_name(choice.method),
								reasons[choice.reason]),
				errdetail_internal("Storage is expected to take %.1f ns a byte; %.1f%% of temp_file_limit, %.1f%% of the free space and %.1f%% of the kernel's cache are used.",
								   choice.price,
								   100 * conditions.limit_used,
								   100 * conditions.disk_used,
								   100 * conditions.cache_used));
	spill->choice = choice;

	stored_len = encode_and_measure(spill, choice.next, data, len, frame);

	if (choice.rival != TEMP_COMPRESSION_NONE)
	{
		char	   *other = tempcompress_scratch(TEMPCOMPRESS_SCRATCH_RIVAL,
												 TEMPCOMPRESS_BOUND(len));
		size_t		other_len = encode_and_measure(spill, choice.rival, data, len, other);

		if (other_len > 0 && (stored_len == 0 || other_len < stored_len))
		{
			memcpy(frame, other, other_len);
			stored_len = other_len;
		}
	}

	return stored_len;
}
