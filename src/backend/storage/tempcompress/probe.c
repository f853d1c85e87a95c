/*-------------------------------------------------------------------------
 *
 * probe.c
 *	  Asking the system about its memory and its disks.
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

#include "common/pg_prng.h"
#include "storage/fd.h"
#include "storage/tempcompress_auto.h"
#include "utils/wait_event.h"

/* A disk is timed in pieces of this size, until either limit is reached. */
#define PROBE_PIECE			(1024 * 1024)
#define PROBE_MAX_BYTES		(4 * PROBE_PIECE)
#define PROBE_MAX_TIME		(20 * NS_PER_MS)

/*
 * Find the line of a file that begins with "key", and copy the rest of it.
 */
static bool
read_field(const char *directory, const char *name, const char *key, char *value)
{
	char		line[MAXPGPATH];
	FILE	   *file;
	bool		found = false;

	join_path_components(line, directory, name);
	if ((file = AllocateFile(line, "r")) == NULL)
		return false;

	while (!found && fgets(line, sizeof(line), file))
		found = strncmp(line, key, strlen(key)) == 0;
	FreeFile(file);

	if (found)
		strlcpy(value, line + strlen(key), strcspn(line + strlen(key), "\n") + 1);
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
 * Return the bytes of memory in which the kernel could cache our files.  If we
 * cannot tell, assume that there is no end to it.  "root" is "" but for tests.
 *
 * Our control group and each of its ancestors may have a limit.  What counts
 * against that is its memory other than cached files.
 */
int64
tempcompress_probe_memory(const char *root)
{
	const int64 unlimited = PG_INT64_MAX / 1024;
	char		directory[2 * MAXPGPATH];
	char		group[MAXPGPATH];
	int64		size;

	snprintf(directory, sizeof(directory), "%s/proc", root);
	size = 1024 * read_number(directory, "meminfo", "MemAvailable:", unlimited);
	if (!read_field(directory, "self/cgroup", "0::/", group))
		return size;

	for (;; get_parent_directory(group))
	{
		int64		max;
		int64		high;

		snprintf(directory, sizeof(directory), "%s/sys/fs/cgroup/%s", root, group);
		max = read_number(directory, "memory.max", "", unlimited);
		high = read_number(directory, "memory.high", "", unlimited);
		if (Min(max, high) < unlimited)
		{
			int64		left = Min(max, high) - read_number(directory, "memory.current", "", 0) +
				read_number(directory, "memory.stat", "active_file ", 0) +
				read_number(directory, "memory.stat", "inactive_file ", 0);

			size = Min(size, Max(left, 0));
		}
		if (group[0] == '\0')
			return size;
	}
}

/*
 * Return the nanoseconds that it takes, at present, to get a byte to the disk
 * that has a directory.  Returns 0 if we cannot tell.
 */
double
tempcompress_probe_disk(const char *directory)
{
#if defined(O_TMPFILE) && defined(HAVE_SYNC_FILE_RANGE)
	char	   *data = palloc(COMPRESS_BLCKSZ);
	int			fd = OpenTransientFile(directory, O_TMPFILE | O_WRONLY);
	int64		size = 0;
	int64		time = 0;
	bool		ok = fd >= 0;
	pg_prng_state prng;

	/* Some storage compresses. */
	pg_prng_seed(&prng, 0);
	for (size_t i = 0; i < COMPRESS_BLCKSZ / sizeof(uint64); i++)
		((uint64 *) data)[i] = pg_prng_uint64(&prng);

	pgstat_report_wait_start(WAIT_EVENT_BUFFILE_WRITE);
	while (ok && size < PROBE_MAX_BYTES && time < PROBE_MAX_TIME)
	{
		instr_time	start;

		for (int64 end = size + PROBE_PIECE; ok && size < end; size += COMPRESS_BLCKSZ)
			ok = write(fd, data, COMPRESS_BLCKSZ) == COMPRESS_BLCKSZ;

		/* Unlike fsync(), this waits for neither a journal nor other files. */
		INSTR_TIME_SET_CURRENT(start);
		ok = ok && sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) == 0;
		time += tempcompress_time_since(start);
	}
	pgstat_report_wait_end();

	if (fd >= 0)
		CloseTransientFile(fd);
	pfree(data);

	if (ok)
	{
		elog(DEBUG1, "temporary files reach the disk at %.0f MB/s", 1000.0 * size / Max(time, 1));
		return (double) time / size;
	}
#endif

	return 0;
}
