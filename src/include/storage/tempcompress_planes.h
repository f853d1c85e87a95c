/*-------------------------------------------------------------------------
 *
 * tempcompress_planes.h
 *	  Byte planes, for the files in storage/tempcompress.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/tempcompress_planes.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_PLANES_H
#define TEMPCOMPRESS_PLANES_H

#include "storage/tempcompress.h"

/* Limits on the number of leading bytes of each row that go into planes */
#define TEMPCOMPRESS_PLANES_MIN_WIDTH	12
#define TEMPCOMPRESS_PLANES_MAX_WIDTH	256

/* Planes are padded to a multiple of this many bytes. */
#define PLANE_BLOCK		16

/* The most widths that tempcompress_planes_suggest_widths() returns */
#define TEMPCOMPRESS_PLANES_MAX_SUGGESTIONS	4

/* Packed planes must be followed by this many addressable bytes. */
#define TEMPCOMPRESS_PLANES_SLACK		8

/* The most space, slack included, that the planes of "len" bytes take */
#define TEMPCOMPRESS_PLANES_BOUND(len)	((len) + TEMPCOMPRESS_PLANES_MAX_WIDTH + 64)

/* The rows that were found in some data */
typedef struct TempCompressRows
{
	int			count;
	int			lead;			/* bytes before each row's length word */
	int			max_width;		/* the most that every row can supply */
	uint32	   *starts;			/* of the rows and their end, in a workspace */
} TempCompressRows;

/* How to encode with one method, and when to think again */
typedef struct TempCompressRecipe
{
	int			width;			/* number of byte planes, or 0 for none */
	bool		compress_planes;	/* pass them through the codec too? */
	int			frames_left;	/* until the next search */
	float		found_ratio;	/* stored / raw size, when last searched */
	float		recent_ratio;	/* moving average since then */
} TempCompressRecipe;

/* A workspace, which the process keeps.  Starts as zeroes. */
typedef struct TempCompressScratch
{
	void	   *data;
	size_t		size;
} TempCompressScratch;

/* codec.c */
extern void *tempcompress_scratch(TempCompressScratch *scratch, size_t size);

/* frame.c */
extern size_t tempcompress_frame_split(TempCompression method,
									   const char *data, size_t len,
									   const TempCompressRows *rows, int width,
									   bool compress_planes, char *frame);

/* planes.c */
extern bool tempcompress_planes_find_rows(const char *data, size_t len,
										  TempCompressRows *rows);
extern int	tempcompress_planes_suggest_widths(const char *data,
											   const TempCompressRows *rows,
											   int *widths);
extern size_t tempcompress_planes_split(const char *data, size_t len,
										const TempCompressRows *rows, int width,
										char *planes, char *rest, size_t *rest_len);
extern ssize_t tempcompress_planes_join(const char *planes, size_t planes_len,
										const char *rest, size_t rest_len,
										char *data, size_t capacity);
extern size_t tempcompress_planes_compress(TempCompression method, const char *data,
										   size_t len, const TempCompressRows *rows,
										   int width, bool compress_planes, char *dst);
extern ssize_t tempcompress_planes_decompress(TempCompression method, const char *src,
											  size_t len, char *data, size_t capacity);

/* planes_pack.c */
extern uint8 *tempcompress_planes_pack(uint8 *plane, int count, uint8 *out);
extern const uint8 *tempcompress_planes_unpack(const uint8 *in, const uint8 *end,
											   uint8 *plane, int count);

/* planes_recipe.c */
extern void tempcompress_recipe_review(TempCompressRecipe *recipe,
									   TempCompression method,
									   const char *data, size_t len, char *frame);
extern size_t tempcompress_recipe_follow(TempCompressRecipe *recipe,
										 TempCompression method,
										 const char *data, size_t len, char *frame);

#endif							/* TEMPCOMPRESS_PLANES_H */
