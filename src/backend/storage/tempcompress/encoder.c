/*-------------------------------------------------------------------------
 *
 * encoder.c
 *	  Choosing how to encode the frames of a spill.
 *
 * Nothing here affects decoding.  A poor choice costs only space or time.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/encoder.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/tempcompress_internal.h"

/* After a frame that stays this large, we skip ever more, up to a limit. */
#define INCOMPRESSIBLE_RATIO	0.99
#define MAX_BACKOFF				16

/*
 * Like tempcompress_frame_compress(), but in the way that suits the data.
 * The method may be TEMP_COMPRESSION_NONE.
 */
size_t
tempcompress_encode(TempCompressEncoder *encoder, TempCompression method,
					const char *data, size_t len, char *frame)
{
	size_t		stored_len;

	if (method == TEMP_COMPRESSION_NONE)
		return 0;
	if (encoder->skip > 0)
	{
		encoder->skip--;
		return 0;
	}

	tempcompress_recipe_review(&encoder->recipes[method], method, data, len, frame);
	stored_len = tempcompress_recipe_follow(&encoder->recipes[method], method,
											data, len, frame);

	/* One incompressible frame is no pattern, so the first skips nothing. */
	if (stored_len > 0 && stored_len < len * INCOMPRESSIBLE_RATIO)
		encoder->backoff = 0;
	else
	{
		encoder->skip = encoder->backoff;
		encoder->backoff = Min(2 * encoder->backoff + 1, MAX_BACKOFF);
	}

	return stored_len;
}
