/*-------------------------------------------------------------------------
 *
 * encoder.c
 *	  Choosing how to encode the frames of a spill.
 *
 * Nothing here affects decoding.  A poor choice costs only space or time.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/encoder.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "storage/tempcompress_auto.h"
#include "storage/tempcompress_internal.h"
#include "storage/tempcompress_planes.h"

/* After a frame that stays this large, we skip ever more, up to a limit. */
#define INCOMPRESSIBLE_RATIO	0.99
#define MAX_BACKOFF				16

struct TempCompressEncoder
{
	TempCompression method;
	int			skip;			/* frames to leave raw without trying */
	int			backoff;		/* what to set skip to next time */
	TempCompressRecipe recipes[NUM_TEMP_METHODS];
	TempCompressPolicy policy;
	double		price;			/* of a stored byte; see policy.c */
	TempCompressLevel level;
};

TempCompressEncoder *
tempcompress_encoder_create(MemoryContext context, TempCompression method)
{
	TempCompressEncoder *encoder = MemoryContextAllocZero(context, sizeof(*encoder));

	encoder->method = method;
	tempcompress_policy_init(&encoder->policy,
							 tempcompress_method_supported(TEMP_COMPRESSION_LZ4),
							 tempcompress_method_supported(TEMP_COMPRESSION_ZSTD));

	return encoder;
}

/*
 * Think again about how to encode the data.
 */
void
tempcompress_encoder_reset(TempCompressEncoder *encoder)
{
	encoder->skip = encoder->backoff = 0;
	memset(encoder->recipes, 0, sizeof(encoder->recipes));
}

/*
 * Set what TEMP_COMPRESSION_AUTO goes by.
 */
void
tempcompress_encoder_set_price(TempCompressEncoder *encoder, double price, TempCompressLevel level)
{
	encoder->price = price;
	encoder->level = level;
}

/*
 * Has a frame of this method had all that a level asks for?
 */
bool
tempcompress_encoder_meets(TempCompressEncoder *encoder, TempCompression method,
						   TempCompressLevel level)
{
	return method >= (level == TEMPCOMPRESS_BEST ? encoder->policy.best : encoder->policy.fast);
}

static TempCompression
encoder_choose(TempCompressEncoder *encoder)
{
	TempCompressPolicy *policy = &encoder->policy;
	TempCompression previous = policy->current;
	TempCompression next = tempcompress_policy_choose(policy, encoder->price, encoder->level);

	if (policy->current != previous)
		elog(DEBUG1, "temporary file compression changed from %s to %s",
			 tempcompress_method_name(previous),
			 tempcompress_method_name(policy->current));
	if (policy->current != TEMP_COMPRESSION_NONE && encoder->level == TEMPCOMPRESS_ANY)
		tempcompress_usage_reason(encoder->price < TEMPCOMPRESS_LOW_PRICE ?
								  TEMPCOMPRESS_REASON_DATA : TEMPCOMPRESS_REASON_SPEED);

	return next;
}

/*
 * Make a frame with one codec.
 */
static size_t
encoder_try(TempCompressEncoder *encoder, TempCompression method,
			const char *data, size_t len, char *frame)
{
	TempCompressRecipe *recipe = &encoder->recipes[method];
	size_t		stored_len;
	TempCompressRecipe plain = {.frames_left = 1};
	instr_time	start;

	/* While storage is cheap, the search for a recipe would not pay. */
	if (encoder->method == TEMP_COMPRESSION_AUTO && encoder->level == TEMPCOMPRESS_ANY &&
		encoder->price < TEMPCOMPRESS_LOW_PRICE)
		recipe = &plain;

	tempcompress_recipe_review(recipe, method, data, len, frame);
	INSTR_TIME_SET_CURRENT(start);
	stored_len = tempcompress_recipe_follow(recipe, method, data, len, frame);
	tempcompress_policy_note_frame(&encoder->policy, method, len,
								   stored_len > 0 ? stored_len : len,
								   tempcompress_time_since(start));

	return stored_len;
}

/*
 * Like tempcompress_frame_compress(), but in the way that suits the spill.
 */
size_t
tempcompress_encode(TempCompressEncoder *encoder, const char *data, size_t len,
					char *frame)
{
	TempCompression method = encoder->method;
	size_t		stored_len;

	/* When space comes first, skip nothing that a fixed method might not. */
	if (encoder->level == TEMPCOMPRESS_BEST)
		encoder->skip = 0;
	if (encoder->skip > 0)
	{
		encoder->skip--;
		return 0;
	}
	if (method == TEMP_COMPRESSION_AUTO)
		method = encoder_choose(encoder);
	if (method == TEMP_COMPRESSION_NONE)
		return 0;

	stored_len = encoder_try(encoder, method, data, len, frame);

	if (encoder->level == TEMPCOMPRESS_BEST && tempcompress_policy_wants_rival(&encoder->policy))
	{
		static char other[TEMPCOMPRESS_BOUND(COMPRESS_BLCKSZ)];
		size_t		other_len = encoder_try(encoder, encoder->policy.fast, data, len, other);

		if (other_len > 0 && (stored_len == 0 || other_len < stored_len))
		{
			memcpy(frame, other, other_len);
			stored_len = other_len;
		}
	}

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
