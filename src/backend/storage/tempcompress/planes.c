/*-------------------------------------------------------------------------
 *
 * planes.c
 *	  Byte planes, a form of rows that is quick to compress.
 *
 * Temporary files hold rows, and the leading bytes of rows line up: first the
 * header, then the columns, as far as the first null or value of varying
 * length.  A general-purpose codec sees that badly, as a short match and a
 * few literals over and over.  So we take the first "width" bytes of each
 * row, and transpose them into planes: plane j is byte j of every row.  The
 * planes are stored one after the other.  All other bytes, the "rest", keep
 * their order.
 *
 * Each plane is bit-packed by planes_pack.c.
 *
 * Nobody tells us where the rows are.  All our callers put a 32-bit length
 * word at the start of a row, and some put another word (a hash value, or a
 * copy of the length) between rows, so we look for a chain of length words.
 * If we find one where none was meant, no harm is done: splitting and joining
 * are inverses for any data in which the chain holds.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/planes.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "port/simd.h"
#include "storage/tempcompress_internal.h"
#include "storage/tempcompress_planes.h"

/* With fewer rows than this, planes are too short to be of use. */
#define MIN_ROWS		16

/* The length of the word that may come between rows. */
#define LEAD_SIZE		((int) sizeof(uint32))

/* So many varying planes in a row are more than an integer column. */
#define MIN_STRING_PLANES	7

/* This comes before the planes. */
typedef struct TempCompressPlanes
{
	uint32		first;			/* offset of the first row */
	uint32		count;			/* number of rows */
	uint16		width;			/* number of planes */
	uint16		lead;			/* 0 or LEAD_SIZE */
} TempCompressPlanes;

/* Planes, as we work on them. */
typedef struct TempCompressMatrix
{
	uint8	   *data;
	size_t		stride;			/* distance from one plane to the next */
	uint32		lines[PLANE_BLOCK]; /* multiples of stride */
} TempCompressMatrix;

/* A payload that is split is this, then the planes, then the rest. */
typedef struct TempCompressSplit
{
	unsigned	planes_len:30,	/* as stored */
				planes_compressed:1,
				rest_compressed:1;
} TempCompressSplit;

/* The workspaces for the two parts of such a payload */
static TempCompressScratch planes_scratch;
static TempCompressScratch rest_scratch;

/* Operations that port/simd.h lacks */
#if defined(USE_SSE2)
#define plane_store(p, v)	_mm_storeu_si128((__m128i *) (p), v)
#define plane_zip_low		_mm_unpacklo_epi8
#define plane_zip_high		_mm_unpackhi_epi8
#elif defined(USE_NEON)
#define plane_store			vst1q_u8
#define plane_zip_low		vzip1q_u8
#define plane_zip_high		vzip2q_u8
#endif

#ifndef USE_NO_SIMD
/*
 * Interleave four vectors, byte by byte.
 */
static inline void
plane_zip(Vector8 a, Vector8 b, Vector8 c, Vector8 d, Vector8 *result)
{
	Vector8		ac_low = plane_zip_low(a, c);
	Vector8		ac_high = plane_zip_high(a, c);
	Vector8		bd_low = plane_zip_low(b, d);
	Vector8		bd_high = plane_zip_high(b, d);

	result[0] = plane_zip_low(ac_low, bd_low);
	result[1] = plane_zip_high(ac_low, bd_low);
	result[2] = plane_zip_low(ac_high, bd_high);
	result[3] = plane_zip_high(ac_high, bd_high);
}
#endif

/*
 * Transpose a square of PLANE_BLOCK lines, which begin at the given offsets from
 * src and dst.  The lines of dst may overlap, and then later ones win.
 */
static inline void
plane_transpose(const uint8 *src, const uint32 *src_lines, uint8 *dst, const uint32 *dst_lines)
{
#ifdef USE_NO_SIMD
	for (int i = 0; i < PLANE_BLOCK; i++)
	{
		for (int j = 0; j < PLANE_BLOCK; j++)
			dst[dst_lines[i] + j] = src[src_lines[j] + i];
	}
#else
	Vector8		half[PLANE_BLOCK];
	Vector8		v[4];

	/*
	 * Interleaving the four quarters of a square rotates the eight bits of
	 * each byte's index by two places, so doing it twice transposes it.
	 */
	for (int i = 0; i < 4; i++)
	{
		vector8_load(&v[0], src + src_lines[i]);
		vector8_load(&v[1], src + src_lines[i + 4]);
		vector8_load(&v[2], src + src_lines[i + 8]);
		vector8_load(&v[3], src + src_lines[i + 12]);
		plane_zip(v[0], v[1], v[2], v[3], &half[4 * i]);
	}

	for (int i = 0; i < 4; i++)
	{
		plane_zip(half[i], half[i + 4], half[i + 8], half[i + 12], v);
		plane_store(dst + dst_lines[4 * i], v[0]);
		plane_store(dst + dst_lines[4 * i + 1], v[1]);
		plane_store(dst + dst_lines[4 * i + 2], v[2]);
		plane_store(dst + dst_lines[4 * i + 3], v[3]);
	}
#endif
}

/* Get space for TempCompressRows.starts, and its padding, for "len" bytes of data. */
static uint32 *
get_starts(size_t len)
{
	static TempCompressScratch scratch;

	return tempcompress_scratch(&scratch,
								(len / TEMPCOMPRESS_PLANES_MIN_WIDTH + PLANE_BLOCK + 1) *
								sizeof(uint32));
}

/*
 * Get space for planes.  Each is padded to a multiple of PLANE_BLOCK, and has
 * as much room before it.
 */
static void
get_matrix(TempCompressMatrix *matrix, int nplanes, int count)
{
	static TempCompressScratch scratch;

	matrix->stride = PLANE_BLOCK + TYPEALIGN(PLANE_BLOCK, count);
	matrix->data = tempcompress_scratch(&scratch,
										TYPEALIGN(PLANE_BLOCK, nplanes) * matrix->stride);
	matrix->data += PLANE_BLOCK;
	for (int i = 0; i < PLANE_BLOCK; i++)
		matrix->lines[i] = i * matrix->stride;
}

/*
 * Follow length words from the one at "pos", for as long as they make sense,
 * and fill in *rows.
 *
 * The first row is left out.  It may lack its lead, or be an accident that
 * happens to end where a real row begins.  Rows too near the end for a whole
 * block to be loaded from them are left out too.
 */
static void
follow_rows(const char *data, size_t len, size_t pos, int lead, TempCompressRows *rows)
{
	size_t		shortest = TEMPCOMPRESS_PLANES_MAX_WIDTH;
	int			count = -1;

	for (;;)
	{
		uint32		word;

		memcpy(&word, data + pos, sizeof(word));
		if (word < (uint32) (TEMPCOMPRESS_PLANES_MIN_WIDTH - lead) ||
			(uint64) pos + word + PLANE_BLOCK > len)
			break;

		if (count >= 0)
			shortest = Min(shortest, word + lead);
		pos += word + lead;
		rows->starts[++count] = pos - lead;
	}

	rows->count = count;
	rows->lead = lead;
	rows->max_width = shortest;
}

/*
 * Look for a chain of rows that covers at least half of the data.
 */
bool
tempcompress_planes_find_rows(const char *data, size_t len, TempCompressRows *rows)
{
	/* Data that is full of short chains must not make us quadratic. */
	int64		budget = len / 4;

	if (len < MIN_ROWS * TEMPCOMPRESS_PLANES_MIN_WIDTH)
		return false;

	rows->starts = get_starts(len);
	for (size_t pos = 0; pos < len / MIN_ROWS && budget > 0; pos++)
	{
		for (int lead = 0; lead <= LEAD_SIZE; lead += LEAD_SIZE)
		{
			follow_rows(data, len, pos, lead, rows);
			if (rows->count >= MIN_ROWS &&
				rows->starts[rows->count] - rows->starts[0] >= len / 2)
				return true;
			budget -= rows->count + 1;
		}
	}

	return false;
}

/*
 * Make planes of PLANE_BLOCK bytes of each row, from "column" on.  They are
 * padded with copies of the last row.
 */
static void
gather_block(const char *data, const TempCompressRows *rows, int column,
			 const TempCompressMatrix *matrix)
{
	const uint8 *src = (const uint8 *) data + column;
	uint32		last[PLANE_BLOCK];
	int			row;

	for (row = 0; row + PLANE_BLOCK < rows->count; row += PLANE_BLOCK)
		plane_transpose(src, rows->starts + row, matrix->data + row, matrix->lines);

	for (int i = 0; i < PLANE_BLOCK; i++)
		last[i] = rows->starts[Min(row + i, rows->count - 1)];
	plane_transpose(src, last, matrix->data + row, matrix->lines);
}

/*
 * Return the widths that are worth trying, in increasing order, and their
 * number.
 *
 * A long stretch of planes that all vary is either a string, or the place
 * where the columns stop lining up.  In both cases a codec might find matches
 * that planes would hide, so it may be best to stop short of it.
 */
int
tempcompress_planes_suggest_widths(const char *data, const TempCompressRows *rows, int *widths)
{
	TempCompressMatrix matrix;
	int			nwidths = 0;
	int			nvarying = 0;

	get_matrix(&matrix, PLANE_BLOCK, rows->count);

	for (int j = 0; j < rows->max_width; j++)
	{
		const uint8 *plane = matrix.data + matrix.lines[j % PLANE_BLOCK];

		if (j % PLANE_BLOCK == 0)
			gather_block(data, rows, j, &matrix);

		if (j < TEMPCOMPRESS_PLANES_MIN_WIDTH ||
			memcmp(plane, plane + 1, rows->count - 1) == 0)
			nvarying = 0;
		else if (++nvarying == MIN_STRING_PLANES)
		{
			/* If there are too many, keep the first ones and the last. */
			nwidths = Min(nwidths, TEMPCOMPRESS_PLANES_MAX_SUGGESTIONS - 2);
			widths[nwidths++] = j + 1 - nvarying;
		}
	}
	widths[nwidths++] = rows->max_width;

	return nwidths;
}

/*
 * Split data into planes and the rest.  Returns the length of the
 * planes, for which there must be TEMPCOMPRESS_PLANES_BOUND(len) bytes of space.
 */
size_t
tempcompress_planes_split(const char *data, size_t len, const TempCompressRows *rows, int width,
						  char *planes, char *rest, size_t *rest_len)
{
	TempCompressPlanes header = {rows->starts[0], rows->count, width, rows->lead};
	uint8	   *out = (uint8 *) planes + sizeof(header);
	TempCompressMatrix matrix;
	size_t		from = 0;

	Assert(width >= TEMPCOMPRESS_PLANES_MIN_WIDTH && width <= rows->max_width);

	memcpy(planes, &header, sizeof(header));

	get_matrix(&matrix, PLANE_BLOCK, rows->count);
	for (int j = 0; j < width; j++)
	{
		if (j % PLANE_BLOCK == 0)
			gather_block(data, rows, j, &matrix);
		out = tempcompress_planes_pack(matrix.data + matrix.lines[j % PLANE_BLOCK],
									   rows->count, out);
	}

	*rest_len = len - (size_t) rows->count * width;
	for (int i = 0; i < rows->count; i++)
	{
		size_t		n = rows->starts[i] - from;

		if (n > 0)
			memcpy(rest, data + from, n);
		rest += n;
		from = rows->starts[i] + width;
	}
	memcpy(rest, data + from, len - from);

	return out - (uint8 *) planes;
}

/*
 * Work out where the rows go from the planes that hold their length words,
 * and check that they make sense.  starts[] is padded with the last row.
 */
static bool
place_rows(const TempCompressPlanes *header, const TempCompressMatrix *matrix, size_t len,
		   uint32 *starts)
{
	const uint8 *lengths = matrix->data + header->lead * matrix->stride;
	uint64		pos = header->first;

	for (uint32 i = 0; i < header->count; i++)
	{
		uint32		b0 = lengths[i];
		uint32		b1 = lengths[i + matrix->lines[1]];
		uint32		b2 = lengths[i + matrix->lines[2]];
		uint32		b3 = lengths[i + matrix->lines[3]];
#ifdef WORDS_BIGENDIAN
		uint64		row_len = b0 << 24 | b1 << 16 | b2 << 8 | b3;
#else
		uint64		row_len = b3 << 24 | b2 << 16 | b1 << 8 | b0;
#endif

		row_len += header->lead;
		if (row_len < header->width)
			return false;
		starts[i] = pos;
		pos += row_len;
	}
	for (int i = 0; i < PLANE_BLOCK; i++)
		starts[header->count + i] = starts[header->count - 1];

	return pos + PLANE_BLOCK <= len;
}

/*
 * The inverse of tempcompress_planes_split().  Returns the length of the data, or -1
 * if the input is invalid or makes more than "capacity" bytes.  This is safe
 * on any input, given TEMPCOMPRESS_PLANES_SLACK bytes after the planes.
 */
ssize_t
tempcompress_planes_join(const char *planes, size_t planes_len,
						 const char *rest, size_t rest_len, char *data, size_t capacity)
{
	const uint8 *in = (const uint8 *) planes + sizeof(TempCompressPlanes);
	const uint8 *end = (const uint8 *) planes + planes_len;
	TempCompressPlanes header;
	TempCompressMatrix matrix;
	uint32	   *starts;
	uint64		len;
	size_t		to = 0;

	if (planes_len < sizeof(header))
		return -1;
	memcpy(&header, planes, sizeof(header));

	len = (uint64) header.count * header.width + rest_len;
	if (header.count < MIN_ROWS || len > capacity ||
		header.width < TEMPCOMPRESS_PLANES_MIN_WIDTH ||
		header.width > TEMPCOMPRESS_PLANES_MAX_WIDTH ||
		(header.lead != 0 && header.lead != LEAD_SIZE))
		return -1;

	get_matrix(&matrix, header.width, header.count);
	for (int j = 0; j < header.width && in != NULL; j++)
		in = tempcompress_planes_unpack(in, end, matrix.data + j * matrix.stride,
										header.count);

	starts = get_starts(len);
	if (in != end || !place_rows(&header, &matrix, len, starts))
		return -1;

	/* The padding goes where the last row does, so must be a copy of it. */
	for (int j = 0; j < header.width; j++)
	{
		uint8	   *plane = matrix.data + j * matrix.stride;

		for (uint32 i = header.count; i % PLANE_BLOCK != 0; i++)
			plane[i] = plane[header.count - 1];
	}

	/*
	 * The last block of a row can reach past the planes, and put junk into
	 * the row's rest or into the first block of the next rows.  We work in an
	 * order that stores those later.
	 */
	for (uint32 row = 0; row < header.count; row += PLANE_BLOCK)
	{
		for (int j = TYPEALIGN_DOWN(PLANE_BLOCK, header.width - 1); j >= 0; j -= PLANE_BLOCK)
			plane_transpose(matrix.data + j * matrix.stride + row, matrix.lines,
							(uint8 *) data + j, starts + row);
	}

	for (uint32 i = 0; i < header.count; i++)
	{
		size_t		n = starts[i] - to;

		if (n > 0)
			memcpy(data + to, rest, n);
		rest += n;
		to = starts[i] + header.width;
	}
	memcpy(data + to, rest, len - to);

	return len;
}

/*
 * Store a part of a payload, compressed if that is wanted and it helps.
 * Returns the length stored, which is "len" if and only if it is not.
 */
static size_t
store_part(TempCompression method, bool wanted, const char *src, size_t len,
		   char *dst)
{
	size_t		stored_len = wanted ? tempcompress_codec_compress(method, src, len, dst) : len;

	if (stored_len < len)
		return stored_len;

	memcpy(dst, src, len);
	return len;
}

/*
 * Like tempcompress_codec_compress(), but split the data first.
 *
 * The planes and the rest have little in common, so they are compressed
 * separately.  Often a codec finds little in the planes; compress_planes says
 * whether to let it look.
 */
size_t
tempcompress_planes_compress(TempCompression method, const char *data, size_t len,
							 const TempCompressRows *rows, int width,
							 bool compress_planes, char *dst)
{
	char	   *planes = tempcompress_scratch(&planes_scratch, TEMPCOMPRESS_PLANES_BOUND(len));
	char	   *rest = tempcompress_scratch(&rest_scratch, len);
	TempCompressSplit split;
	size_t		planes_len;
	size_t		rest_len;
	size_t		n;

	planes_len = tempcompress_planes_split(data, len, rows, width, planes, rest, &rest_len);
	split.planes_len = store_part(method, compress_planes, planes, planes_len, dst + sizeof(split));
	split.planes_compressed = split.planes_len < planes_len;

	/* If the rest is only some odd ends, it is not worth starting a codec. */
	n = store_part(method, rest_len > len / 64, rest, rest_len, dst + sizeof(split) + split.planes_len);
	split.rest_compressed = n < rest_len;
	memcpy(dst, &split, sizeof(split));

	return sizeof(split) + split.planes_len + n;
}

/*
 * Like tempcompress_codec_decompress(), for a payload that is split.
 */
ssize_t
tempcompress_planes_decompress(TempCompression method, const char *payload, size_t len,
							   char *data, size_t capacity)
{
	size_t		bound = TEMPCOMPRESS_PLANES_BOUND(capacity);
	char	   *planes = tempcompress_scratch(&planes_scratch, bound);
	const char *rest;
	ssize_t		planes_len;
	ssize_t		rest_len;
	TempCompressSplit split;

	if (len < sizeof(split) || len > capacity)
		return -1;
	memcpy(&split, payload, sizeof(split));
	payload += sizeof(split);
	len -= sizeof(split);
	if (split.planes_len > len)
		return -1;

	/* Copy even uncompressed planes, since they need slack after them. */
	planes_len = split.planes_len;
	if (split.planes_compressed)
		planes_len = tempcompress_codec_decompress(method, payload, planes_len, planes,
												   bound - TEMPCOMPRESS_PLANES_SLACK);
	else
		memcpy(planes, payload, planes_len);

	rest = payload + split.planes_len;
	rest_len = len - split.planes_len;
	if (split.rest_compressed)
	{
		char	   *buffer = tempcompress_scratch(&rest_scratch, capacity);

		rest_len = tempcompress_codec_decompress(method, rest, rest_len, buffer, capacity);
		rest = buffer;
	}

	if (planes_len < 0 || rest_len < 0)
		return -1;
	return tempcompress_planes_join(planes, planes_len, rest, rest_len, data, capacity);
}
