/*-------------------------------------------------------------------------
 *
 * tempauto.c
 *	  The measurements behind temp_file_compression = auto.
 *
 * This feeds temppolicy.c with what the process sees of its storage.
 *
 * A read or write can be slow because it waited for the storage, or because
 * another process took the CPU.  Compressing helps with the first and makes
 * the second worse, so we must tell them apart.  Only the first is a voluntary
 * context switch, which getrusage() counts.  Since that is a system call, we
 * use it only for a while after a slow transfer.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/tempauto.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <sys/resource.h>

#include "storage/fd.h"
#include "storage/tempauto.h"
#include "utils/guc.h"

/* A transfer that takes more nanoseconds than this may have waited. */
#define SLOW_TRANSFER(bytes)	(50000 + 2 * (int64) (bytes))

/* The number of transfers that we watch closely after such a one. */
#define WATCHED_TRANSFERS(time)	(4096 + (int) Min((time) / 10000, 1000000))

/* After this many seconds without a transfer, what we knew is out of date. */
#define MAX_QUIET_SECONDS		60

static bool in_use = false;		/* have we ever been asked to choose? */
static TempLoad load;
static instr_time last_transfer;
static int	transfers_to_watch = 0;

/*
 * Return a number that grows whenever this process goes to sleep.
 */
static int64
count_sleeps(void)
{
#ifndef WIN32
	struct rusage usage;

	if (getrusage(RUSAGE_SELF, &usage) != 0)
		return 0;
	return usage.ru_nvcsw;
#else
	/* We can't tell, so make every slow transfer count as a stall. */
	static int64 ncalls = 0;

	return ncalls++;
#endif
}

void
tempauto_begin_transfer(TempAutoTransfer *transfer)
{
	if (!in_use)
		return;

	transfer->sleeps = -1;
	if (transfers_to_watch > 0)
	{
		transfers_to_watch--;
		transfer->sleeps = count_sleeps();
	}
	INSTR_TIME_SET_CURRENT(transfer->start);
}

void
tempauto_end_transfer(const TempAutoTransfer *transfer, size_t bytes, bool write)
{
	instr_time	elapsed;
	int64		time;
	int64		stall = 0;

	if (!in_use)
		return;

	elapsed = transfer->start;
	INSTR_TIME_SUBTRACT(elapsed, last_transfer);
	if (INSTR_TIME_GET_DOUBLE(elapsed) > MAX_QUIET_SECONDS)
		memset(&load, 0, sizeof(load));

	INSTR_TIME_SET_CURRENT(last_transfer);
	elapsed = last_transfer;
	INSTR_TIME_SUBTRACT(elapsed, transfer->start);
	time = INSTR_TIME_GET_NANOSEC(elapsed);

	if (time > SLOW_TRANSFER(bytes))
	{
		if (transfer->sleeps >= 0 && count_sleeps() > transfer->sleeps)
			stall = time;
		transfers_to_watch = Max(transfers_to_watch, WATCHED_TRANSFERS(time));
	}
	else if (write)
		temppolicy_note_write(&load, bytes, time);

	temppolicy_note_transfer(&load, bytes, stall);
}

/*
 * Choose the method for a file's next frame.  See temppolicy_choose().
 */
TempCompression
tempauto_choose(const TempMethodYield *yields)
{
	int			methods = 0;
	double		limit_used = 0;

	in_use = true;

	for (int method = 0; method < NUM_TEMP_METHODS; method++)
	{
		if (tempcodec_lookup(method) != NULL)
			methods |= TEMP_METHOD_BIT(method);
	}

	if (temp_file_limit > 0)
		limit_used = GetTemporaryFilesSize() / (temp_file_limit * 1024.0);

	return temppolicy_choose(&load, yields, methods, limit_used);
}
