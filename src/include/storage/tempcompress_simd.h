/*-------------------------------------------------------------------------
 *
 * tempcompress_simd.h
 *	  The inner loops of the byte plane code.
 *
 * Each has a portable version, which defines what it does, and one for the
 * platforms that port/simd.h supports.  They must give the same results.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempcompress_simd.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_SIMD_H
#define TEMPCOMPRESS_SIMD_H

#include "port/simd.h"

/* These functions work on this many rows, or planes, at a time. */
#define PLANE_BLOCK		16

/* Added to the difference between two bytes, to put small ones in order. */
#define PLANE_DELTA_BIAS	128

typedef struct TempCompressPlaneStats
{
	uint8		min;
	uint8		max;
	uint8		min_delta;		/* biased difference from the byte before */
	uint8		max_delta;
} TempCompressPlaneStats;

/*
 * Transpose a square of bytes.  Its lines begin at the given offsets from src
 * and dst.  The lines of dst may overlap, and then later ones win.
 */
static inline void
plane_transpose_portable(const uint8 *src, const uint32 *src_lines,
						 uint8 *dst, const uint32 *dst_lines)
{
	for (int i = 0; i < PLANE_BLOCK; i++)
	{
		for (int j = 0; j < PLANE_BLOCK; j++)
			dst[dst_lines[i] + j] = src[src_lines[j] + i];
	}
}

/*
 * Survey "count" bytes, a multiple of PLANE_BLOCK.  Also set a bit in
 * "changes" for each that differs from the one before.  Reads plane[-1].
 */
static inline TempCompressPlaneStats
plane_survey_portable(const uint8 *plane, int count, uint8 *changes)
{
	TempCompressPlaneStats stats = {PG_UINT8_MAX, 0, PG_UINT8_MAX, 0};

	memset(changes, 0, count / BITS_PER_BYTE);
	for (int i = 0; i < count; i++)
	{
		uint8		delta = plane[i] - plane[i - 1] + PLANE_DELTA_BIAS;

		stats.min = Min(stats.min, plane[i]);
		stats.max = Max(stats.max, plane[i]);
		stats.min_delta = Min(stats.min_delta, delta);
		stats.max_delta = Max(stats.max_delta, delta);
		changes[i / BITS_PER_BYTE] |=
			(plane[i] != plane[i - 1]) << (i % BITS_PER_BYTE);
	}

	return stats;
}

/*
 * Find the least and greatest of "count" bytes, a multiple of PLANE_BLOCK,
 * after subtracting "origin" from each modulo 256.
 */
static inline void
plane_span_portable(const uint8 *plane, int count, uint8 origin,
					uint8 *min, uint8 *max)
{
	*min = PG_UINT8_MAX;
	*max = 0;
	for (int i = 0; i < count; i++)
	{
		uint8		byte = plane[i] - origin;

		*min = Min(*min, byte);
		*max = Max(*max, byte);
	}
}

/*
 * Subtract "amount", modulo 256, from those of "count" bytes, a multiple of
 * PLANE_BLOCK, that are at least "threshold".
 */
static inline void
plane_lower_portable(uint8 *plane, int count, uint8 threshold, uint8 amount)
{
	for (int i = 0; i < count; i++)
		plane[i] -= plane[i] >= threshold ? amount : 0;
}

#ifdef USE_NO_SIMD

#define plane_transpose		plane_transpose_portable
#define plane_survey		plane_survey_portable
#define plane_span			plane_span_portable
#define plane_lower			plane_lower_portable

#else

/* Operations that port/simd.h lacks */
#if defined(USE_SSE2)
#define plane_store(p, v)	_mm_storeu_si128((__m128i *) (p), v)
#define plane_zip_low		_mm_unpacklo_epi8
#define plane_zip_high		_mm_unpackhi_epi8
#define plane_max			_mm_max_epu8
#define plane_sub			_mm_sub_epi8
#define plane_and			_mm_and_si128
#elif defined(USE_NEON)
#define plane_store			vst1q_u8
#define plane_zip_low		vzip1q_u8
#define plane_zip_high		vzip2q_u8
#define plane_max			vmaxq_u8
#define plane_sub			vsubq_u8
#define plane_and			vandq_u8
#endif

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

/*
 * Interleaving the four quarters of a square rotates the eight bits of each
 * byte's index by two places, so doing it twice transposes the square.
 */
static inline void
plane_transpose(const uint8 *src, const uint32 *src_lines,
				uint8 *dst, const uint32 *dst_lines)
{
	Vector8		half[PLANE_BLOCK];
	Vector8		v[4];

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
}

/* Return the least byte of "low" in *min, and the greatest of "high" in *max. */
static inline void
plane_extremes(Vector8 low, Vector8 high, uint8 *min, uint8 *max)
{
#if defined(USE_SSE2)
	low = vector8_min(low, _mm_srli_si128(low, 8));
	low = vector8_min(low, _mm_srli_si128(low, 4));
	low = vector8_min(low, _mm_srli_si128(low, 2));
	low = vector8_min(low, _mm_srli_si128(low, 1));
	high = plane_max(high, _mm_srli_si128(high, 8));
	high = plane_max(high, _mm_srli_si128(high, 4));
	high = plane_max(high, _mm_srli_si128(high, 2));
	high = plane_max(high, _mm_srli_si128(high, 1));
	*min = (uint8) _mm_cvtsi128_si32(low);
	*max = (uint8) _mm_cvtsi128_si32(high);
#elif defined(USE_NEON)
	*min = vminvq_u8(low);
	*max = vmaxvq_u8(high);
#endif
}

static inline TempCompressPlaneStats
plane_survey(const uint8 *plane, int count, uint8 *changes)
{
	const Vector8 bias = vector8_broadcast(PLANE_DELTA_BIAS);
	Vector8		min = vector8_broadcast(PG_UINT8_MAX);
	Vector8		max = vector8_broadcast(0);
	Vector8		min_delta = min;
	Vector8		max_delta = max;
	TempCompressPlaneStats stats;

	for (int i = 0; i < count; i += PLANE_BLOCK)
	{
		Vector8		bytes;
		Vector8		before;
		Vector8		delta;
		uint32		changed;

		vector8_load(&bytes, plane + i);
		vector8_load(&before, plane + i - 1);

		/* Modulo 256, subtracting the bias is the same as adding it. */
		delta = plane_sub(plane_sub(bytes, before), bias);

		min = vector8_min(min, bytes);
		max = plane_max(max, bytes);
		min_delta = vector8_min(min_delta, delta);
		max_delta = plane_max(max_delta, delta);

		changed = ~vector8_highbit_mask(vector8_eq(bytes, before));
		changes[0] = (uint8) changed;
		changes[1] = (uint8) (changed >> BITS_PER_BYTE);
		changes += 2;
	}

	plane_extremes(min, max, &stats.min, &stats.max);
	plane_extremes(min_delta, max_delta, &stats.min_delta, &stats.max_delta);

	return stats;
}

static inline void
plane_span(const uint8 *plane, int count, uint8 origin, uint8 *min, uint8 *max)
{
	const Vector8 origins = vector8_broadcast(origin);
	Vector8		low = vector8_broadcast(PG_UINT8_MAX);
	Vector8		high = vector8_broadcast(0);

	for (int i = 0; i < count; i += PLANE_BLOCK)
	{
		Vector8		bytes;

		vector8_load(&bytes, plane + i);
		bytes = plane_sub(bytes, origins);
		low = vector8_min(low, bytes);
		high = plane_max(high, bytes);
	}

	plane_extremes(low, high, min, max);
}

static inline void
plane_lower(uint8 *plane, int count, uint8 threshold, uint8 amount)
{
	const Vector8 thresholds = vector8_broadcast(threshold);
	const Vector8 amounts = vector8_broadcast(amount);

	for (int i = 0; i < count; i += PLANE_BLOCK)
	{
		Vector8		bytes;
		Vector8		selected;

		vector8_load(&bytes, plane + i);
		selected = vector8_eq(vector8_min(bytes, thresholds), thresholds);
		plane_store(plane + i, plane_sub(bytes, plane_and(selected, amounts)));
	}
}

#endif							/* USE_NO_SIMD */

#endif							/* TEMPCOMPRESS_SIMD_H */
