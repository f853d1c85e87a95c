/*-------------------------------------------------------------------------
 *
 * tempencoder.c
 *	  Choosing how to encode the frames of a file or tape.
 *
 * Byte planes make most frames smaller and quicker to compress, but not all,
 * and how many bytes of each row are best made into planes depends on the
 * rows.  We find out by trying a few "recipes" on one frame, and follow the
 * best until the results drift or it gets old.
 *
 * Nothing here affects decoding.  A poor choice costs only space or time.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/tempencoder.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <math.h>

#include "storage/tempauto.h"
#include "storage/tempencoder.h"
#include "utils/memdebug.h"

/*
 * Frames between searches.  A search costs as much as four or five frames
 * encoded without planes.
 */
#define MIN_RECIPE_LIFE		32
#define MAX_RECIPE_LIFE		512

/* A recipe that is quicker may be this much larger. */
#define SPEED_TOLERANCE		1.03

/* After a frame that stays this large, we skip ever more, up to a limit. */
#define INCOMPRESSIBLE_RATIO	0.99
#define MAX_BACKOFF			16

/* The state of whichever encoder was used last. */
static TempEncoder latest = {.row_len = -1};

void
tempencoder_init(TempEncoder *encoder, TempCompression setting)
{
	memset(encoder, 0, sizeof(TempEncoder));
	encoder->row_len = -1;
	encoder->setting = setting;
	if (setting != TEMP_COMPRESSION_AUTO)
		encoder->method = setting;
}

/*
 * Make the next encoder start from scratch.
 */
void
tempencoder_forget(void)
{
	latest.row_len = -1;
}

/*
 * Start with what the last encoder has learned, if its rows look like ours.  A
 * join's batch files or a sort's tapes then need one search between them,
 * which matters if each has only a few frames.
 */
static void
tempencoder_inherit(TempEncoder *encoder, const char *data, size_t len)
{
	PlaneRows	rows;
	int			row_len = 0;
	int			first_string = 0;

	if (tempplanes_find_rows(data, len, &rows))
	{
		int			widths[TEMPPLANES_MAX_SUGGESTIONS];

		row_len = (rows.starts[rows.count] - rows.starts[0]) / rows.count;
		if (tempplanes_suggest_widths(data, &rows, widths) > 1)
			first_string = widths[0];
	}

	if (latest.setting == encoder->setting &&
		abs(latest.row_len - row_len) <= row_len / 16 &&
		latest.first_string == first_string)
	{
		*encoder = latest;
		encoder->skip = encoder->backoff = 0;
	}
	encoder->row_len = row_len;
	encoder->first_string = first_string;
}

static const char *
recipe_follow(const TempEncoderRecipe *recipe, TempCompression method, TempFrameId id,
			  const char *data, size_t len, size_t *stored_len)
{
	PlaneRows	rows;

	if (recipe->width == 0 || !tempplanes_find_rows(data, len, &rows))
		return tempframe_encode(method, id, data, len, stored_len);

	return tempframe_encode_planes(method, id, data, len, &rows,
								   Min(recipe->width, rows.max_width),
								   recipe->compress_planes, stored_len);
}

/*
 * Find the best recipe for some data.  We go from slow ones to quick ones,
 * and accept none that does worse than the codec alone.
 */
static void
recipe_search(TempEncoderRecipe *recipe, TempCompression method, TempFrameId id,
			  const char *data, size_t len)
{
	int			widths[TEMPPLANES_MAX_SUGGESTIONS];
	int			nwidths;
	PlaneRows	rows;
	size_t		plain_len;
	size_t		least_len;
	size_t		stored_len;

	recipe->width = 0;
	recipe->compress_planes = true;

	if (!tempplanes_find_rows(data, len, &rows))
		return;

	tempframe_encode(method, id, data, len, &plain_len);
	least_len = plain_len;

	nwidths = tempplanes_suggest_widths(data, &rows, widths);
	for (int i = 0; i < nwidths; i++)
	{
		tempframe_encode_planes(method, id, data, len, &rows, widths[i], true,
								&stored_len);
		if (stored_len < plain_len && stored_len <= least_len * SPEED_TOLERANCE)
		{
			recipe->width = widths[i];
			least_len = Min(least_len, stored_len);
		}
	}

	if (recipe->width > 0)
	{
		tempframe_encode_planes(method, id, data, len, &rows, recipe->width,
								false, &stored_len);
		if (stored_len < plain_len && stored_len <= least_len * SPEED_TOLERANCE)
			recipe->compress_planes = false;
	}
}

/*
 * Encode a frame with a codec, searching for a recipe first if one is due.
 */
static const char *
recipe_encode(TempEncoderRecipe *recipe, TempCompression method, TempFrameId id,
			  const char *data, size_t len, size_t *stored_len)
{
	bool		search;
	const char *frame;
	float		ratio;

	/* Ignore drift of a point or less, however small the frames. */
	search = recipe->frames_left == 0 ||
		(recipe->frames_left <= MAX_RECIPE_LIFE - MIN_RECIPE_LIFE &&
		 fabs(recipe->recent_ratio - recipe->found_ratio) >
		 0.01 + recipe->found_ratio / 8);
	if (search)
		recipe_search(recipe, method, id, data, len);

	frame = recipe_follow(recipe, method, id, data, len, stored_len);

	ratio = (float) *stored_len / len;
	if (search)
	{
		recipe->frames_left = MAX_RECIPE_LIFE;
		recipe->found_ratio = recipe->recent_ratio = ratio;
	}
	recipe->recent_ratio += (ratio - recipe->recent_ratio) / 4;
	recipe->frames_left--;

	return frame;
}

/*
 * Like tempframe_encode(), but in the way that suits the data.
 */
const char *
tempencoder_encode(TempEncoder *encoder, TempFrameId id,
				   const char *data, size_t len, size_t *stored_len)
{
	bool		automatic = encoder->setting == TEMP_COMPRESSION_AUTO;
	const char *frame;
	instr_time	start;

	Assert(len > 0);

	/* See tempframe_encode(). */
	VALGRIND_MAKE_MEM_DEFINED(data, len);

	if (encoder->row_len < 0)
		tempencoder_inherit(encoder, data, len);

	if (encoder->skip > 0)
	{
		encoder->skip--;
		return tempframe_encode(TEMP_COMPRESSION_NONE, id, data, len, stored_len);
	}

	INSTR_TIME_SET_ZERO(start);
	if (automatic)
	{
		encoder->method = tempauto_choose(encoder->yields);
		INSTR_TIME_SET_CURRENT(start);
	}

	if (encoder->method == TEMP_COMPRESSION_NONE)
		frame = tempframe_encode(TEMP_COMPRESSION_NONE, id, data, len, stored_len);
	else
	{
		frame = recipe_encode(&encoder->recipes[encoder->method], encoder->method,
							  id, data, len, stored_len);

		/*
		 * One such frame is no pattern, so the first skips nothing.  If we
		 * have a choice of methods, giving up is for the policy to decide.
		 */
		if (automatic || *stored_len < len * INCOMPRESSIBLE_RATIO)
			encoder->backoff = 0;
		else
		{
			encoder->skip = encoder->backoff;
			encoder->backoff = Min(2 * encoder->backoff + 1, MAX_BACKOFF);
		}
	}

	if (automatic)
	{
		instr_time	elapsed;

		INSTR_TIME_SET_CURRENT(elapsed);
		INSTR_TIME_SUBTRACT(elapsed, start);
		temppolicy_note_frame(encoder->yields, encoder->method, len, *stored_len,
							  INSTR_TIME_GET_NANOSEC(elapsed));
	}

	latest = *encoder;

	return frame;
}
