/*-------------------------------------------------------------------------
 *
 * probe.c
 *	  Asking the system about its memory, processors and disks.
 *
 * Only Linux answers.  Elsewhere, "auto" goes by the time that its writes take.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/probe.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <fcntl.h>
#ifdef __linux__
#include <sched.h>
#endif
#include <unistd.h>

#include "common/pg_prng.h"
#include "storage/fd.h"
#include "storage/tempcompress_auto.h"
#include "utils/wait_event.h"

/*
 * A disk is timed in pieces, until either limit is reached.  Their size is about
 * that of the requests that a spill comes down to, once the kernel has merged
 * its writes, or read ahead.
 */
#define PROBE_PIECE			(256 * 1024)
#define PROBE_MAX_PIECES	3
#define PROBE_MAX_TIME		(50 * NS_PER_MS)

#define UNLIMITED			(PG_INT64_MAX / 1024)

/*
 * Find the line of a file that begins with "key", and copy the rest of it.  If
 * the key begins with a colon, the line's first field is ignored.
 */
static bool
read_field(const char *directory, const char *name, const char *key, char *value)
{
	char		line[MAXPGPATH];
	FILE	   *file;
	const char *field = line;
	bool		found = false;

	join_path_components(line, directory, name);
	if ((file = AllocateFile(line, "r")) == NULL)
		return false;

	while (!found && fgets(line, sizeof(line), file))
	{
		if (key[0] == ':')
			field = line + strcspn(line, ":");
		found = strncmp(field, key, strlen(key)) == 0;
	}
	FreeFile(file);

	if (found)
		strlcpy(value, field + strlen(key), strcspn(field + strlen(key), "\n") + 1);
	return found;
}

/*
 * Likewise for a number.  Returns "otherwise" if there is none, as for "max".
 */
static int64
read_number(const char *directory, const char *name, const char *key, int64 otherwise)
{
	char		value[MAXPGPATH];
	int64		number;

	if (read_field(directory, name, key, value) && sscanf(value, "%" SCNd64, &number) == 1)
		return number;
	return otherwise;
}

/*
 * Return the least of what "limit" finds in the directories of our control group
 * and its ancestors.  A container may know its group by the host's name for it,
 * and yet have it mounted at the top.
 */
static int64
cgroup_least(const char *root, const char *controllers, int64 (*limit) (const char *directory))
{
	char		directory[2 * MAXPGPATH];
	char		group[MAXPGPATH];
	char		key[NAMEDATALEN];
	int64		least = UNLIMITED;

	/* Version 2 has one hierarchy, for which it names no controllers. */
	snprintf(key, sizeof(key), ":%s:/", controllers);
	snprintf(directory, sizeof(directory), "%s/proc/self", root);
	if (!read_field(directory, "cgroup", key, group) || is_absolute_path(group))
		return least;

	for (;; get_parent_directory(group))
	{
		int64		value;

		snprintf(directory, sizeof(directory), "%s/sys/fs/cgroup/%s/%s", root, controllers, group);
		value = limit(directory);
		least = Min(least, value);
		if (group[0] == '\0')
			return least;
	}
}

/*
 * These return what a group's limit leaves for cached files.
 */
static int64
memory_left_v1(const char *directory)
{
	int64		limit = read_number(directory, "memory.stat", "hierarchical_memory_limit ", UNLIMITED);

	return Min(limit, UNLIMITED) -
		read_number(directory, "memory.usage_in_bytes", "", 0) +
		read_number(directory, "memory.stat", "total_active_file ", 0) +
		read_number(directory, "memory.stat", "total_inactive_file ", 0);
}

static int64
memory_left_v2(const char *directory)
{
	int64		max = read_number(directory, "memory.max", "", UNLIMITED);
	int64		high = read_number(directory, "memory.high", "", UNLIMITED);

	if (Min(max, high) == UNLIMITED)
		return UNLIMITED;

	return Min(max, high) - read_number(directory, "memory.current", "", 0) +
		read_number(directory, "memory.stat", "active_file ", 0) +
		read_number(directory, "memory.stat", "inactive_file ", 0);
}

/*
 * These return the processors that a group's quota amounts to.
 */
static int64
processors_v1(const char *directory)
{
	int64		quota = read_number(directory, "cpu.cfs_quota_us", "", -1);
	int64		period = read_number(directory, "cpu.cfs_period_us", "", 0);

	return quota > 0 && period > 0 ? quota / period : UNLIMITED;
}

static int64
processors_v2(const char *directory)
{
	char		value[MAXPGPATH];
	int64		quota;
	int64		period;

	if (read_field(directory, "cpu.max", "", value) &&
		sscanf(value, "%" SCNd64 " %" SCNd64, &quota, &period) == 2 && period > 0)
		return quota / period;
	return UNLIMITED;
}

/*
 * Return the bytes of memory in which the kernel could cache our files.  If we
 * cannot tell, assume that there is no end to it.  "root" is "" but for tests.
 */
int64
tempcompress_probe_memory(const char *root)
{
	int64		v1 = cgroup_least(root, "memory", memory_left_v1);
	int64		v2 = cgroup_least(root, "", memory_left_v2);
	char		directory[MAXPGPATH];
	int64		size;

	snprintf(directory, sizeof(directory), "%s/proc", root);
	size = 1024 * read_number(directory, "meminfo", "MemAvailable:", UNLIMITED);
	size = Min(size, Min(v1, v2));

	return Max(size, 0);
}

/*
 * Return the number of processors that we may use, or 1 if we cannot tell.
 */
int
tempcompress_probe_processors(const char *root)
{
	int64		v1 = cgroup_least(root, "cpu,cpuacct", processors_v1);
	int64		v2 = cgroup_least(root, "", processors_v2);
	int64		count = 1;
#ifdef CPU_COUNT
	cpu_set_t	allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
		count = CPU_COUNT(&allowed);
#endif
	count = Min(count, Min(v1, v2));

	return Max(count, 1);
}

/*
 * Return the nanoseconds that it takes, at present, to get a byte to the disk
 * that has a directory.  Returns 0 if we cannot tell.
 *
 * The files of a spill take turns, so a disk that has to seek does so for most
 * requests.  We make it do the same, by writing to one place again and again.
 */
double
tempcompress_probe_disk(const char *directory)
{
#if defined(O_TMPFILE) && defined(HAVE_SYNC_FILE_RANGE) && (defined(USE_LZ4) || defined(USE_ZSTD))
	char	   *data = palloc(COMPRESS_BLCKSZ);
	int			fd = OpenTransientFile(directory, O_TMPFILE | O_WRONLY);
	int64		total = 0;
	int64		least = PG_INT64_MAX;
	bool		ok = fd >= 0;
	pg_prng_state prng;

	/* Some storage compresses. */
	pg_prng_seed(&prng, 0);
	for (size_t i = 0; i < COMPRESS_BLCKSZ / sizeof(uint64); i++)
		((uint64 *) data)[i] = pg_prng_uint64(&prng);

	pgstat_report_wait_start(WAIT_EVENT_BUFFILE_WRITE);
	for (int i = 0; ok && i < PROBE_MAX_PIECES && total < PROBE_MAX_TIME; i++)
	{
		instr_time	start;
		int64		time;

		for (off_t offset = 0; ok && offset < PROBE_PIECE; offset += COMPRESS_BLCKSZ)
			ok = pg_pwrite(fd, data, COMPRESS_BLCKSZ, offset) == COMPRESS_BLCKSZ;

		/* Unlike fsync(), this waits for neither a journal nor other files. */
		INSTR_TIME_SET_CURRENT(start);
		ok = ok && sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) == 0;
		time = tempcompress_time_since(start);

		/* The quickest is the one that had least to wait for others. */
		total += time;
		least = Min(least, time);
	}
	pgstat_report_wait_end();

	if (fd >= 0)
		CloseTransientFile(fd);
	pfree(data);

	if (ok)
	{
		elog(DEBUG1, "temporary files reach the disk at %.0f MB/s", 1000.0 * PROBE_PIECE / Max(least, 1));
		return (double) least / PROBE_PIECE;
	}
#endif

	return 0;
}
