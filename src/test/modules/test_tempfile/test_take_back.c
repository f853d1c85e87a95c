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

#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/tempcompress.h"
#include "test_tempfile.h"
#include "utils/builtins.h"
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
 * without_interrupts(query text) returns text
 *
 * Run a query that has one value as if it could not be canceled.
 */
PG_FUNCTION_INFO_V1(without_interrupts);
Datum
without_interrupts(PG_FUNCTION_ARGS)
{
	char	   *value;
	Datum		result;

	SPI_connect();
	QueryCancelHoldoffCount++;
	SPI_execute(text_to_cstring(PG_GETARG_TEXT_PP(0)), false, 0);
	QueryCancelHoldoffCount = 0;	/* as after an error that it has caught */
	value = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	result = SPI_datumTransfer(CStringGetTextDatum(value), false, -1);
	SPI_finish();

	PG_RETURN_DATUM(result);
}

/*
 * Now and then, have the process run out of room, by little or by much.  Then
 * it goes on storing raw frames, so that there will be more to take back.
 */
void
maybe_take_back(void)
{
	MemoryContext context = CurrentMemoryContext;
	int			limit = temp_file_limit;

	if (!enabled || pg_prng_uint32(&prng) % 30 != 0)
		return;

	/* No file may grow past the limit, so ask for more room than it allows. */
	temp_file_limit = INT_MAX / 1024;
	taking_back = true;
	PG_TRY();
	{
		tempcompress_limit_make_room(NULL, INT_MAX - pg_prng_uint64_range(&prng, 0, GetTemporaryFilesSize()));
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
}
