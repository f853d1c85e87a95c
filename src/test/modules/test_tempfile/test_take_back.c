/*-------------------------------------------------------------------------
 *
 * test_take_back.c
 *	  Taking space back between the steps of the model tests.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_take_back.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/tempcompress_auto.h"
#include "test_tempfile.h"
#include "utils/guc.h"

bool		taking_back = false;

static bool enabled = false;
static pg_prng_state prng;
static int64 ncanceled = 0;

/*
 * take_back_at_random(seed int8) returns int8
 *
 * Turn maybe_take_back() on, or with 0 off.  Returns how often it was canceled.
 */
PG_FUNCTION_INFO_V1(take_back_at_random);
Datum
take_back_at_random(PG_FUNCTION_ARGS)
{
	enabled = PG_GETARG_INT64(0) != 0;
	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	PG_RETURN_INT64(ncanceled);
}

/*
 * Now and then, have the process run out of room.  Afterwards it goes on
 * storing loose frames, so that there will be more to take back.
 */
void
maybe_take_back(void)
{
	MemoryContext context = CurrentMemoryContext;
	int			limit = temp_file_limit;
	dlist_iter	iter;

	if (!enabled || dlist_is_empty(&tempcompress_meters) || pg_prng_uint32(&prng) % 30 != 0)
		return;

	/* No file may grow past the limit, so ask for more room than it allows. */
	temp_file_limit = INT_MAX / 1024;
	taking_back = true;
	PG_TRY();
	{
		tempcompress_make_room(dlist_head_element(TempCompressMeter, node, &tempcompress_meters),
							   INT_MAX);
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		ncanceled++;
	}
	PG_END_TRY();
	taking_back = false;
	temp_file_limit = limit;

	dlist_foreach(iter, &tempcompress_meters)
		dlist_container(TempCompressMeter, node, iter.cur)->squeezed = false;
}
