/*-------------------------------------------------------------------------
 *
 * probe.c
 *	  Asking the system about its memory and disks.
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
#include <unistd.h>

#include "common/file_utils.h"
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
 * Return the bytes that our files can have in the kernel's cache before it starts
 * to write them, and set *cache_size to all that they can have.  If we cannot
 * tell, assume that there is no end to them.  "root" is "" but for tests.
 */
int64
tempcompress_probe_memory(const char *root, int64 *cache_size)
{
	char		proc[MAXPGPATH];
	int64		v1 = cgroup_least(root, "memory", memory_left_v1);
	int64		available = cgroup_least(root, "", memory_left_v2);
	double		page_size = 4096;
	double		threshold;
	double		dirtyable;

#ifdef _SC_PAGESIZE
	page_size = sysconf(_SC_PAGESIZE);
#endif
	snprintf(proc, sizeof(proc), "%s/proc", root);
	threshold = page_size * read_number(proc, "vmstat", "nr_dirty_background_threshold ", UNLIMITED / 65536);
	dirtyable = page_size * (read_number(proc, "vmstat", "nr_free_pages ", 0) +
							 read_number(proc, "vmstat", "nr_active_file ", 0) +
							 read_number(proc, "vmstat", "nr_inactive_file ", 0));

	/* A group of version 2 has the same share of its own memory. */
	available = Min(available, 1024 * read_number(proc, "meminfo", "MemAvailable:", UNLIMITED));
	if (dirtyable > Max(available, 0))
		threshold *= available / dirtyable;

	/*
	 * One of version 1 has no threshold, but needs memory for other files
	 * too.
	 */
	*cache_size = Max(Min(available, v1), 0);

	return Max(Min(threshold, *cache_size / 2), 0);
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
	uint64	   *data = palloc_aligned(PROBE_PIECE, PG_IO_ALIGN_SIZE, 0);
	char		path[MAXPGPATH];
	int			fd;
	int64		total = 0;
	int64		least = PG_INT64_MAX;
	pg_prng_state prng;

	/* Some storage compresses. */
	pg_prng_seed(&prng, 0);
	for (size_t i = 0; i < PROBE_PIECE / sizeof(uint64); i++)
		data[i] = pg_prng_uint64(&prng);

	/* Unlike fsync(), direct I/O waits for neither a journal nor other files. */
	snprintf(path, sizeof(path), "%s/%s%d.probe", directory, PG_TEMP_FILE_PREFIX, MyProcPid);
	fd = OpenTransientFile(path, O_WRONLY | O_CREAT | PG_O_DIRECT | PG_BINARY);
	unlink(path);

	pgstat_report_wait_start(WAIT_EVENT_BUFFILE_WRITE);
	for (int i = 0; fd >= 0 && i < PROBE_MAX_PIECES && total < PROBE_MAX_TIME; i++)
	{
		instr_time	start;
		int64		time;

		INSTR_TIME_SET_CURRENT(start);
		if (TEMPCOMPRESS_INTERRUPTED() || pg_pwrite(fd, data, PROBE_PIECE, 0) != PROBE_PIECE)
			break;
		time = tempcompress_time_since(start);

		/* The quickest is the one that had least to wait for others. */
		total += time;
		least = Min(least, time);
	}
	pgstat_report_wait_end();

	if (fd >= 0)
		CloseTransientFile(fd);
	pfree(data);
	if (total == 0)
		return 0;

	elog(DEBUG1, "temporary files reach the disk at %.0f MB/s", 1000.0 * PROBE_PIECE / Max(least, 1));
	return (double) least / PROBE_PIECE;
}
