/*
 * framebench.c
 *	  A server module that times the frame code on the contents of spill files.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "storage/tempencoder.h"
#include "utils/array.h"

PG_MODULE_MAGIC;

/* What logtape.c puts at the end of each block, and never compresses. */
#define TAPE_TRAILER_SIZE	(2 * sizeof(int64))

struct Totals
{
	int64		raw;
	int64		stored;
	instr_time	time;
};

/* Remove the trailers from a tape set's blocks, and return the new length. */
static size_t
strip_trailers(char *data, size_t len)
{
	const size_t payload = BLCKSZ - TAPE_TRAILER_SIZE;
	size_t		nblocks = len / BLCKSZ;

	for (size_t i = 1; i < nblocks; i++)
		memmove(data + i * payload, data + i * BLCKSZ, payload);

	return nblocks * payload;
}

/* Encode and decode a file's full frames, as the series does or "plain". */
static void
measure_file(const char *file, size_t len, bool plain, struct Totals *totals)
{
	static char data[COMPRESS_BLCKSZ];
	static char decoded[COMPRESS_BLCKSZ];
	TempFrameId id = {tempframe_new_stream(), 0};
	TempEncoder encoder;

	tempencoder_init(&encoder, temp_file_compression);

	for (size_t pos = 0; pos + COMPRESS_BLCKSZ <= len; pos += COMPRESS_BLCKSZ)
	{
		const char *frame;
		const char *problem;
		size_t		stored_len;
		size_t		decoded_len;
		instr_time	start;
		instr_time	end;

		CHECK_FOR_INTERRUPTS();

		/* A real frame has just been written, and so is in the CPU's cache. */
		memcpy(data, file + pos, COMPRESS_BLCKSZ);

		INSTR_TIME_SET_CURRENT(start);
		if (plain)
			frame = tempframe_encode(temp_file_compression, id, data,
									 COMPRESS_BLCKSZ, &stored_len);
		else
			frame = tempencoder_encode(&encoder, id, data,
									   COMPRESS_BLCKSZ, &stored_len);
		problem = tempframe_decode(id, frame, stored_len,
								   decoded, COMPRESS_BLCKSZ, &decoded_len);
		INSTR_TIME_SET_CURRENT(end);

		if (problem != NULL || decoded_len != COMPRESS_BLCKSZ ||
			memcmp(data, decoded, COMPRESS_BLCKSZ) != 0)
			elog(ERROR, "a frame did not survive its round trip");

		INSTR_TIME_ACCUM_DIFF(totals->time, end, start);
		totals->raw += COMPRESS_BLCKSZ;
		totals->stored += stored_len;
		id.number++;
	}
}

/*
 * measure_frames(files bytea[], tapes bool, plain bool,
 *				  OUT raw int8, OUT stored int8, OUT seconds float8)
 *
 * The method is that of temp_file_compression, which must be a codec.
 */
PG_FUNCTION_INFO_V1(measure_frames);
Datum
measure_frames(PG_FUNCTION_ARGS)
{
	struct Totals totals = {0};
	Datum	   *files;
	int			nfiles;
	TupleDesc	desc;
	Datum		values[3];
	bool		nulls[3] = {0};

	if (tempcodec_lookup(temp_file_compression) == NULL)
		elog(ERROR, "temp_file_compression is not a codec");
	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(0), BYTEAOID, -1, false, TYPALIGN_INT,
					  &files, NULL, &nfiles);
	for (int i = 0; i < nfiles; i++)
	{
		bytea	   *file = DatumGetByteaPCopy(files[i]);
		size_t		len = VARSIZE(file) - VARHDRSZ;

		if (PG_GETARG_BOOL(1))
			len = strip_trailers(VARDATA(file), len);
		measure_file(VARDATA(file), len, PG_GETARG_BOOL(2), &totals);
		pfree(file);
	}

	values[0] = Int64GetDatum(totals.raw);
	values[1] = Int64GetDatum(totals.stored);
	values[2] = Float8GetDatum(INSTR_TIME_GET_DOUBLE(totals.time));

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}
