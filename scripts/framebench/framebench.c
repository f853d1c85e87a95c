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
#include "storage/tempcompress_internal.h"
#include "utils/array.h"

PG_MODULE_MAGIC;

/* What logtape.c puts at the end of each block of an uncompressed tape */
#define TAPE_TRAILER_SIZE	(2 * sizeof(int64))

/* The data in a full frame */
#define FRAME_DATA	(COMPRESS_BLCKSZ - TEMPCOMPRESS_RAW_HEADER)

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

/* Encode and decode a file's full frames.  With no encoder, they are "plain". */
static void
measure_file(const char *file, size_t len, TempCompressEncoder *encoder,
			 struct Totals *totals)
{
	static char tail[COMPRESS_BLCKSZ];
	static char compressed[TEMPCOMPRESS_BOUND(FRAME_DATA)];
	static char decoded[FRAME_DATA];
	char	   *data = tail + TEMPCOMPRESS_RAW_HEADER;

	for (size_t pos = 0; pos + FRAME_DATA <= len; pos += FRAME_DATA)
	{
		TempCompressFrameId id = {0, pos};
		char	   *frame = compressed;
		const char *problem;
		size_t		stored_len;
		instr_time	start;
		instr_time	end;

		CHECK_FOR_INTERRUPTS();

		/* A real frame has just been written, and so is in the CPU's cache. */
		memcpy(data, file + pos, FRAME_DATA);

		INSTR_TIME_SET_CURRENT(start);
		if (encoder != NULL)
			stored_len = tempcompress_encode(encoder, data, FRAME_DATA, frame);
		else
			stored_len = tempcompress_frame_compress(temp_file_compression,
													 data, FRAME_DATA, frame);
		if (stored_len == 0)
		{
			frame = tail;
			stored_len = tempcompress_frame_raw(data, FRAME_DATA, frame);
		}
		tempcompress_frame_seal(frame, id);
		problem = tempcompress_frame_decode(frame, stored_len, id, decoded, FRAME_DATA);
		INSTR_TIME_SET_CURRENT(end);

		if (problem != NULL || memcmp(data, decoded, FRAME_DATA) != 0)
			elog(ERROR, "a frame did not survive its round trip");

		INSTR_TIME_ACCUM_DIFF(totals->time, end, start);
		totals->raw += FRAME_DATA;
		totals->stored += stored_len;
	}
}

/*
 * measure_frames(files bytea[], tapes bool, plain bool,
 *				  OUT raw int8, OUT stored int8, OUT seconds float8)
 *
 * The method is that of temp_file_compression, which must be a codec.  The files
 * are taken to be of one spill.
 */
PG_FUNCTION_INFO_V1(measure_frames);
Datum
measure_frames(PG_FUNCTION_ARGS)
{
	struct Totals totals = {0};
	TempCompressEncoder *encoder = NULL;
	Datum	   *files;
	int			nfiles;
	TupleDesc	desc;
	Datum		values[3];
	bool		nulls[3] = {0};

	if (!tempcompress_method_supported(temp_file_compression))
		elog(ERROR, "temp_file_compression is not a codec");
	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	if (!PG_GETARG_BOOL(2))
		encoder = tempcompress_encoder_create(CurrentMemoryContext, temp_file_compression);

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(0), BYTEAOID, -1, false, TYPALIGN_INT,
					  &files, NULL, &nfiles);
	for (int i = 0; i < nfiles; i++)
	{
		bytea	   *file = DatumGetByteaPCopy(files[i]);
		size_t		len = VARSIZE(file) - VARHDRSZ;

		if (PG_GETARG_BOOL(1))
			len = strip_trailers(VARDATA(file), len);
		measure_file(VARDATA(file), len, encoder, &totals);
		pfree(file);
	}

	values[0] = Int64GetDatum(totals.raw);
	values[1] = Int64GetDatum(totals.stored);
	values[2] = Float8GetDatum(INSTR_TIME_GET_DOUBLE(totals.time));

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
}
