/*-------------------------------------------------------------------------
 *
 * sizes.c
 *	  The size of a file before compression, for log_temp_files.
 *
 * A temporary file is logged when it is deleted.  For a private file, fd.c has
 * been told the sizes by then.  A member of a FileSet is deleted by name, and
 * often by another process than wrote it.  So its writer ends each segment
 * with a "trailer", which we look for only if the file is to be logged.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/sizes.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "pgstat.h"
#include "storage/tempcompress_internal.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

static bool
is_logged(int64 size)
{
	return log_temp_files >= 0 && size / 1024 >= log_temp_files;
}

static uint64
trailer_check(const char *path, TempCompressSizes sizes)
{
	return hash_bytes_extended((const unsigned char *) path, strlen(path),
							   hash_combine64(sizes.raw, sizes.stored));
}

/*
 * Write a trailer.  The offset must be the end of the segment's data.
 */
void
tempcompress_sizes_write(File file, int64 offset, TempCompressSizes sizes)
{
	TempCompressTrailer trailer = {sizes, trailer_check(FilePathName(file), sizes)};

	if (FileWrite(file, &trailer, sizeof(trailer), offset,
				  WAIT_EVENT_BUFFILE_WRITE) != sizeof(trailer))
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(file)));
}

/*
 * Return the sizes in a file's trailer, or zeroes if it has none or they are
 * not needed.  This is used in error cleanup, so must not fail.
 */
TempCompressSizes
tempcompress_sizes_read(const char *path, int64 size)
{
	TempCompressSizes sizes = {0};
	TempCompressTrailer trailer;
	int			fd;

	if (!is_logged(size) || size < (int64) sizeof(trailer))
		return sizes;

	fd = BasicOpenFile(path, O_RDONLY | PG_BINARY);
	if (fd < 0)
		return sizes;
	if (pg_pread(fd, &trailer, sizeof(trailer), size - sizeof(trailer)) == sizeof(trailer) &&
		trailer.check == trailer_check(path, trailer.sizes))
		sizes = trailer.sizes;
	close(fd);

	return sizes;
}

/*
 * If a deleted file was compressed and is to be logged, do the work of
 * ReportTemporaryFileUsage() and return true.
 */
bool
tempcompress_sizes_report(const char *path, int64 size, TempCompressSizes sizes)
{
	int64		raw = sizes.raw;

	if (sizes.stored == 0 || !is_logged(size))
		return false;

	/* If it is one segment of many, or its space was reused, take its share. */
	if (size < sizes.stored)
		raw = (double) raw * size / sizes.stored;

	/* Log analyzers parse the message, so it must be the same as in fd.c. */
	pgstat_report_tempfile(size);
	ereport(LOG,
			errmsg("temporary file: path \"%s\", size %lu", path, (unsigned long) size),
			size < sizes.stored ?
			errdetail("Size before compression was about %" PRId64 " bytes.", raw) :
			errdetail("Size before compression was %" PRId64 " bytes.", raw));

	return true;
}
