/*-------------------------------------------------------------------------
 *
 * test_faults.c
 *	  Injection of faults into the I/O of compressed temporary files.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_faults.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/buffile_compress.h"
#include "storage/dsm.h"
#include "storage/fd.h"
#include "storage/tempcompress_internal.h"
#include "test_tempfile.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"

#define BEFORE_POINT	"buffile-before-transfer"
#define AFTER_POINT		"buffile-after-transfer"
#define PREFETCH_POINT	"buffile-prefetch"

typedef enum BufFileFaultKind
{
	FAULT_NONE,					/* only count the transfers */
	FAULT_EIO,					/* the transfer fails */
	FAULT_PARTIAL,				/* it is short, and the rest of it fails */
	FAULT_NOTHING,				/* it moves no bytes at all */
	FAULT_SHORT,				/* it and all later ones are short */
	FAULT_CANCEL,				/* the query is canceled during it */
	FAULT_FULL,					/* the next write finds no space */
	FAULT_INTERRUPTS,			/* maybe_take_back() is canceled now and then */

	/* The rest damage the range that is being transferred. */
	FAULT_HEADER_BIT,			/* flip a bit near its start */
	FAULT_ANY_BIT,				/* or anywhere in it */
	FAULT_TRAILER_BIT,			/* or near its end */
	FAULT_ZEROES,				/* zero a range that starts in it */
	FAULT_MISPLACE,				/* overwrite it with one written earlier */
	FAULT_CUT_BEFORE,			/* truncate the file just before it */
	FAULT_CUT_WITHIN,			/* or within it */
	FAULT_CUT_ALL,				/* or, afterwards, to less than a block */
} BufFileFaultKind;

static const char *const fault_names[] = {
	[FAULT_NONE] = "none",
	[FAULT_EIO] = "eio",
	[FAULT_PARTIAL] = "partial",
	[FAULT_NOTHING] = "nothing",
	[FAULT_SHORT] = "short",
	[FAULT_CANCEL] = "cancel",
	[FAULT_FULL] = "full",
	[FAULT_INTERRUPTS] = "interrupts",
	[FAULT_HEADER_BIT] = "header bit",
	[FAULT_ANY_BIT] = "any bit",
	[FAULT_TRAILER_BIT] = "trailer bit",
	[FAULT_ZEROES] = "zeroes",
	[FAULT_MISPLACE] = "misplace",
	[FAULT_CUT_BEFORE] = "cut before",
	[FAULT_CUT_WITHIN] = "cut within",
	[FAULT_CUT_ALL] = "cut all",
};

/* The injection points' private data, which parallel workers see too. */
typedef struct BufFileFaultPlan
{
	BufFileFaultKind kind;
	int64		target;			/* which transfer to hit, counting from 1 */
	int64		seed;
	bool		segment_ends;	/* count only those at the end of a segment,
								 * or the start of the next? */
	dsm_handle	counter;		/* where all processes count transfers */
} BufFileFaultPlan;

/* The counter for the faults that this process attaches. */
static dsm_segment *own_counter = NULL;

/* The number of this process's latest transfer, or 0 if it has made none. */
static int64 ntransfers = 0;
static pg_prng_state prng;
static bool damage_pending = false;

/* For FAULT_MISPLACE, a copy of something that was written. */
static char earlier[2 * COMPRESS_BLCKSZ];
static size_t earlier_size = 0;

extern PGDLLEXPORT void fault_before_transfer(const char *name,
											  const void *private_data,
											  void *arg);
extern PGDLLEXPORT void fault_after_transfer(const char *name,
											 const void *private_data,
											 void *arg);
extern PGDLLEXPORT void trace_transfer(const char *name,
									   const void *private_data,
									   void *arg);

static bool
fault_applies(const BufFileFaultPlan *plan, const BufFileTransfer *transfer)
{
	return !plan->segment_ends ||
		transfer->start + (int64) transfer->size == SEGMENT_SIZE ||
		(transfer->segment > 0 && transfer->start == 0);
}

/* Count a transfer, and return its number. */
static int64
count_transfer(const BufFileFaultPlan *plan)
{
	dsm_segment *seg = dsm_find_mapping(plan->counter);

	if (seg == NULL)
	{
		seg = dsm_attach(plan->counter);
		EXPECT(seg != NULL);
		dsm_pin_mapping(seg);
	}

	return pg_atomic_add_fetch_u32(dsm_segment_address(seg), 1);
}

/* Choose a number from 0 to n - 1. */
static int64
random_below(int64 n)
{
	return pg_prng_uint64_range(&prng, 0, n - 1);
}

static void
flip_bit(int fd, int64 start, size_t size)
{
	int64		offset = start + random_below(size);
	uint8		byte;

	EXPECT(pg_pread(fd, &byte, 1, offset) == 1);
	byte ^= 1 << random_below(BITS_PER_BYTE);
	EXPECT(pg_pwrite(fd, &byte, 1, offset) == 1);
}

/*
 * Damage a file on disk, behind the back of fd.c.
 */
static void
damage_file(BufFileFaultKind kind, const BufFileTransfer *transfer)
{
	static const char zeroes[2 * BLCKSZ] = {0};
	int			fd = OpenTransientFile(transfer->path, O_RDWR | PG_BINARY);
	int64		file_size = lseek(fd, 0, SEEK_END);
	int64		start = transfer->start;
	size_t		size = transfer->size;
	size_t		edge = Min(size, sizeof(TempCompressHeader));

	EXPECT(fd >= 0 && start + (int64) size <= file_size);

	switch (kind)
	{
		case FAULT_HEADER_BIT:
			flip_bit(fd, start, edge);
			break;
		case FAULT_ANY_BIT:
			flip_bit(fd, start, size);
			break;
		case FAULT_TRAILER_BIT:
			flip_bit(fd, start + size - edge, edge);
			break;
		case FAULT_ZEROES:
			start += random_length(&prng, size - 1);
			size = 1 + random_length(&prng, sizeof(zeroes) - 1);
			size = Min((int64) size, file_size - start);
			EXPECT(pg_pwrite(fd, zeroes, size, start) == (ssize_t) size);
			break;
		case FAULT_MISPLACE:
			size = Min((int64) earlier_size, file_size - start);
			EXPECT(pg_pwrite(fd, earlier, size, start) == (ssize_t) size);
			break;
		case FAULT_CUT_BEFORE:
			EXPECT(ftruncate(fd, start) == 0);
			break;
		case FAULT_CUT_WITHIN:
			EXPECT(ftruncate(fd, start + random_below(size)) == 0);
			break;
		case FAULT_CUT_ALL:
			size = random_length(&prng, Min(file_size, BLCKSZ) - 1);
			EXPECT(ftruncate(fd, size) == 0);
			break;
		default:
			elog(ERROR, "unexpected fault %d", (int) kind);
	}

	EXPECT(CloseTransientFile(fd) == 0);
}

void
fault_before_transfer(const char *name, const void *private_data, void *arg)
{
	BufFileTransfer *transfer = arg;
	BufFileFaultPlan plan;

	/* The private data need not be aligned. */
	memcpy(&plan, private_data, sizeof(plan));

	if (!fault_applies(&plan, transfer))
		return;
	if (ntransfers == 0)
		pg_prng_seed(&prng, plan.seed);
	ntransfers = count_transfer(&plan);

	switch (plan.kind)
	{
		case FAULT_NONE:
			break;
		case FAULT_EIO:
			if (ntransfers == plan.target)
				transfer->error = EIO;
			break;
		case FAULT_PARTIAL:
			if (ntransfers == plan.target && transfer->size > 1)
				transfer->size = 1 + random_below(transfer->size - 1);
			else if (ntransfers >= plan.target)
				transfer->error = EIO;
			break;
		case FAULT_NOTHING:
			if (ntransfers == plan.target)
				transfer->size = 0;
			break;
		case FAULT_SHORT:
			if (ntransfers >= plan.target)
				transfer->size = 1 + random_length(&prng, transfer->size - 1);
			break;
		case FAULT_CANCEL:
			if (ntransfers == plan.target)
				InterruptPending = QueryCancelPending = true;
			break;
		case FAULT_FULL:
			if (ntransfers >= plan.target && transfer->write)
				transfer->error = ENOSPC;
			break;
		case FAULT_INTERRUPTS:
			if (taking_back && random_below(10) == 0)
				InterruptPending = QueryCancelPending = true;
			break;
		default:
			if (ntransfers != plan.target)
				break;

			/* Damage just after a read matters only if there is another. */
			if (transfer->write || plan.kind == FAULT_CUT_ALL ||
				random_below(4) == 0)
				damage_pending = true;
			else
				damage_file(plan.kind, transfer);
			break;
	}
}

void
fault_after_transfer(const char *name, const void *private_data, void *arg)
{
	BufFileTransfer *transfer = arg;
	BufFileFaultPlan plan;

	memcpy(&plan, private_data, sizeof(plan));

	if (damage_pending)
	{
		damage_pending = false;
		damage_file(plan.kind, transfer);
	}
	else if (plan.kind == FAULT_MISPLACE && transfer->write &&
			 ntransfers < plan.target &&
			 (earlier_size == 0 || random_below(3) == 0))
	{
		int			fd = OpenTransientFile(transfer->path, O_RDONLY | PG_BINARY);

		earlier_size = Min(transfer->size, sizeof(earlier));
		EXPECT(pg_pread(fd, earlier, earlier_size, transfer->start) == (ssize_t) earlier_size);
		EXPECT(CloseTransientFile(fd) == 0);
	}
}

/*
 * fault_attach(kind text, target int8, seed int8, segment_ends bool)
 *
 * Arrange for a fault.  This affects the whole server, until fault_detach().
 */
PG_FUNCTION_INFO_V1(fault_attach);
Datum
fault_attach(PG_FUNCTION_ARGS)
{
	char	   *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	BufFileFaultPlan plan = {0};
	size_t		kind = 0;

	while (strcmp(name, fault_names[kind]) != 0)
	{
		if (++kind == lengthof(fault_names))
			elog(ERROR, "unrecognized fault \"%s\"", name);
	}

	if (own_counter == NULL)
	{
		own_counter = dsm_create(sizeof(pg_atomic_uint32), 0);
		dsm_pin_mapping(own_counter);
	}
	pg_atomic_init_u32(dsm_segment_address(own_counter), 0);

	plan.counter = dsm_segment_handle(own_counter);
	plan.kind = (BufFileFaultKind) kind;
	plan.target = PG_GETARG_INT64(1);
	plan.seed = PG_GETARG_INT64(2);
	plan.segment_ends = PG_GETARG_BOOL(3);

	ntransfers = 0;
	damage_pending = false;
	earlier_size = 0;
	InjectionPointAttach(AFTER_POINT, "test_tempfile", "fault_after_transfer",
						 &plan, sizeof(plan));
	InjectionPointAttach(BEFORE_POINT, "test_tempfile", "fault_before_transfer",
						 &plan, sizeof(plan));

	PG_RETURN_VOID();
}

/*
 * fault_detach() returns int8
 *
 * Returns the number of transfers since this process called fault_attach(),
 * including those of parallel workers.
 */
PG_FUNCTION_INFO_V1(fault_detach);
Datum
fault_detach(PG_FUNCTION_ARGS)
{
	EXPECT(own_counter != NULL);

	InjectionPointDetach(BEFORE_POINT);
	InjectionPointDetach(AFTER_POINT);

	PG_RETURN_INT64(pg_atomic_read_u32(dsm_segment_address(own_counter)));
}

void
trace_transfer(const char *name, const void *private_data, void *arg)
{
	BufFileTransfer *transfer = arg;

	elog(NOTICE, "%s %s %" PRId64 " %zu",
		 strcmp(name, PREFETCH_POINT) == 0 ? "prefetch" : transfer->write ? "write" : "read",
		 transfer->path, (int64) transfer->start, (size_t) transfer->size);
}

/*
 * trace_attach()
 *
 * From now on, report each transfer, and each request to read ahead.
 */
PG_FUNCTION_INFO_V1(trace_attach);
Datum
trace_attach(PG_FUNCTION_ARGS)
{
	InjectionPointAttach(BEFORE_POINT, "test_tempfile", "trace_transfer", NULL, 0);
	InjectionPointAttach(PREFETCH_POINT, "test_tempfile", "trace_transfer", NULL, 0);

	PG_RETURN_VOID();
}
