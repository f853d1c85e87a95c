/*-------------------------------------------------------------------------
 *
 * planes_recipe.c
 *	  Choosing whether to use byte planes, and how many.
 *
 * Byte planes make most frames smaller and quicker to compress, but not all,
 * and how many bytes of each row are best made into planes depends on the
 * rows.  We find out by trying a few "recipes" on one frame, and follow the
 * best until the results drift, the codec alone does better, or it gets old.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/planes_recipe.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <math.h>

#include "storage/tempcompress_internal.h"
#include "storage/tempcompress_planes.h"

/*
 * Frames before drift can cause a new search, and before age does.  A search
 * costs as much as four or five frames encoded without planes.
 */
#define MIN_RECIPE_LIFE		32
#define MAX_RECIPE_LIFE		512

/* Frames between comparisons with the codec alone, on a quarter of one */
#define RIVAL_INTERVAL		16

/* A recipe that is quicker may be this much larger. */
#define SPEED_TOLERANCE		1.03

/* The size of a frame, given what an attempt to compress it returned */
#define RESULT_SIZE(stored_len, len)	((stored_len) > 0 ? (stored_len) : (len))

/*
 * Find the best recipe for some data.  We go from slow ones to quick ones,
 * and accept none that does worse than the codec alone.
 */
static void
recipe_search(TempCompressRecipe *recipe, TempCompression method,
			  const char *data, size_t len, char *frame)
{
	int			widths[TEMPCOMPRESS_PLANES_MAX_SUGGESTIONS];
	int			nwidths;
	TempCompressRows rows;
	size_t		plain_len;
	size_t		least_len;
	size_t		n;

	recipe->width = 0;
	recipe->compress_planes = true;

	if (!tempcompress_planes_find_rows(data, len, &rows))
		return;

	n = tempcompress_frame_compress(method, data, len, frame);
	least_len = plain_len = RESULT_SIZE(n, len);

	nwidths = tempcompress_planes_suggest_widths(data, &rows, widths);
	for (int i = 0; i < nwidths; i++)
	{
		n = tempcompress_frame_split(method, data, len, &rows, widths[i], true, frame);
		if (n > 0 && n < plain_len && n <= least_len * SPEED_TOLERANCE)
		{
			recipe->width = widths[i];
			least_len = Min(least_len, n);
		}
	}

	if (recipe->width > 0)
	{
		n = tempcompress_frame_split(method, data, len, &rows, recipe->width, false, frame);
		if (n > 0 && n < plain_len && n <= least_len * SPEED_TOLERANCE)
			recipe->compress_planes = false;
	}
}

/*
 * Planes keep their size when the rows turn from varied to repetitive, so no drift
 * would tell us of that.  Now and then, see what the codec alone can do.
 */
static bool
recipe_is_outdone(TempCompressRecipe *recipe, TempCompression method,
				  const char *data, size_t len, char *frame)
{
	size_t		part = (len + 3) / 4;
	size_t		n;

	if (recipe->width == 0 || recipe->frames_left % RIVAL_INTERVAL != 0)
		return false;
	n = tempcompress_frame_compress(method, data, part, frame);

	return n > 0 && n < part * recipe->recent_ratio * 7 / 8;
}

/*
 * Search for a new recipe, if one is due.  "frame" is used as workspace.
 */
void
tempcompress_recipe_review(TempCompressRecipe *recipe, TempCompression method,
						   const char *data, size_t len, char *frame)
{
	/* Ignore drift of a point or less, however small the frames. */
	if (recipe->frames_left == 0 || recipe_is_outdone(recipe, method, data, len, frame) ||
		(recipe->frames_left <= MAX_RECIPE_LIFE - MIN_RECIPE_LIFE &&
		 fabs(recipe->recent_ratio - recipe->found_ratio) >
		 0.01 + recipe->found_ratio / 8))
	{
		recipe_search(recipe, method, data, len, frame);
		recipe->frames_left = MAX_RECIPE_LIFE;
	}
}

/*
 * Like tempcompress_frame_compress(), by a recipe that has just been reviewed.
 */
size_t
tempcompress_recipe_follow(TempCompressRecipe *recipe, TempCompression method,
						   const char *data, size_t len, char *frame)
{
	TempCompressRows rows;
	size_t		stored_len;
	float		ratio;

	if (recipe->width > 0 && tempcompress_planes_find_rows(data, len, &rows))
		stored_len = tempcompress_frame_split(method, data, len, &rows,
											  Min(recipe->width, rows.max_width),
											  recipe->compress_planes, frame);
	else
		stored_len = tempcompress_frame_compress(method, data, len, frame);

	ratio = (float) RESULT_SIZE(stored_len, len) / len;
	if (recipe->frames_left-- == MAX_RECIPE_LIFE)
		recipe->found_ratio = recipe->recent_ratio = ratio;
	recipe->recent_ratio += (ratio - recipe->recent_ratio) / 4;

	return stored_len;
}
