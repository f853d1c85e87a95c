/*-------------------------------------------------------------------------
 *
 * planes_pack.c
 *	  Compact forms of a single byte plane.
 *
 * A plane holds the same byte of many rows.  Most are constant, or vary over
 * a small range, or are random.  All of those can be stored in close to their
 * least size with no search for matches.
 *
 * A packed plane begins with a byte that gives its form and a number of bits.
 * What follows depends on the form:
 *
 *	PLANE_RAW		the bytes
 *	PLANE_RANGE		a base; for each byte, its excess over the base
 *	PLANE_GAP		the start and size of a gap in the range; then as above, for
 *					the bytes with that gap closed
 *	PLANE_DELTA		the first byte and a base; for each byte, the excess over
 *					the base of its difference from the byte before
 *	PLANE_RUNS		a bitmap of the bytes that differ from the one before; the
 *					first byte, and those bytes
 *
 * The numbers "for each byte" take the given number of bits each.  A constant
 * plane is a PLANE_RANGE of zero bits.  PLANE_GAP suits digits mixed with
 * letters or punctuation, and small numbers of either sign.
 *
 * Most loops over single bytes are written so that the compiler can vectorize
 * them, and this file is built with the flags for that.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/planes_pack.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "storage/tempcompress_planes.h"

typedef enum TempCompressPlaneForm
{
	PLANE_RAW,
	PLANE_RANGE,
	PLANE_GAP,
	PLANE_DELTA,
	PLANE_RUNS,
} TempCompressPlaneForm;

#define PLANE_TAG(form, bits)	((form) << 3 | (bits))
#define PLANE_TAG_FORM(tag)		((tag) >> 3)
#define PLANE_TAG_BITS(tag)		((tag) & 7)

/* Added to the difference between two bytes, to put small ones in order */
#define DELTA_BIAS		128

/* Numbers are packed eight at a time, into "bits" bytes. */
#define NUM_OCTETS(count)	(((count) + 7) / 8)

#define EACH_BYTE		UINT64CONST(0x0101010101010101)
#define EACH_UINT16		UINT64CONST(0x0001000100010001)
#define EACH_UINT32		UINT64CONST(0x0000000100000001)
#define LOW_BITS(n)		((UINT64CONST(1) << (n)) - 1)

/* Access eight bytes as a little-endian word. */
static inline uint64
load_word(const uint8 *bytes)
{
	uint64		word;

	memcpy(&word, bytes, sizeof(word));
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	return word;
}

static inline void
store_word(uint8 *bytes, uint64 word)
{
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	memcpy(bytes, &word, sizeof(word));
}

/* The number of bits that it takes to hold 0 .. max. */
static inline int
bits_for(int max)
{
	return max == 0 ? 0 : pg_leftmost_one_pos32(max) + 1;
}

/*
 * Store the excess of each byte over "base" in the given number of bits.  We
 * close up the gaps between bytes, then between pairs, then between fours.
 */
static uint8 *
pack_bits(const uint8 *bytes, int count, uint8 base, int bits, uint8 *out)
{
	const uint64 bases = EACH_BYTE * base;
	const uint64 low_bytes = EACH_UINT16 * LOW_BITS(8);
	const uint64 low_pairs = EACH_UINT32 * LOW_BITS(16);

	for (int i = 0; i < count; i += 8)
	{
		uint64		word = load_word(bytes + i) - bases;

		word = (word & low_bytes) | (word & ~low_bytes) >> (8 - bits);
		word = (word & low_pairs) | (word & ~low_pairs) >> (16 - 2 * bits);
		word = (word & LOW_BITS(32)) | (word >> 32) << (4 * bits);
		store_word(out, word);
		out += bits;
	}

	return out;
}

static void
unpack_bits(const uint8 *in, int count, uint8 base, int bits, uint8 *bytes)
{
	const uint64 bases = EACH_BYTE * base;
	const uint64 fours = LOW_BITS(4 * bits);
	const uint64 pairs = EACH_UINT32 * LOW_BITS(2 * bits);
	const uint64 singles = EACH_UINT16 * LOW_BITS(bits);

	for (int i = 0; i < count; i += 8)
	{
		uint64		word = load_word(in);

		word = (word & fours) | (word >> (4 * bits) & fours) << 32;
		word = (word & pairs) | (word >> (2 * bits) & pairs) << 16;
		word = (word & singles) | (word >> bits & singles) << 8;
		store_word(bytes + i, word + bases);
		in += bits;
	}
}

/*
 * Find the least and greatest of "count" bytes, after subtracting "origin" from
 * each modulo 256.
 */
static inline void
find_span(const uint8 *bytes, int count, uint8 origin, uint8 *min, uint8 *max)
{
	uint8		low = PG_UINT8_MAX;
	uint8		high = 0;

	for (int i = 0; i < count; i++)
	{
		uint8		byte = bytes[i] - origin;

		low = Min(low, byte);
		high = Max(high, byte);
	}
	*min = low;
	*max = high;
}

/* Subtract "amount", modulo 256, from the bytes that are at least "threshold". */
static void
lower_bytes(uint8 *bytes, int count, uint8 threshold, uint8 amount)
{
	for (int i = 0; i < count; i++)
		bytes[i] -= bytes[i] >= threshold ? amount : 0;
}

/*
 * Find each byte's biased difference from the one before, and return the number
 * that do differ.
 */
static int
take_deltas(const uint8 *plane, int count, uint8 *deltas)
{
	int			nchanges = 0;

	for (int i = 0; i < count; i++)
	{
		uint8		delta = plane[i] - plane[i - 1];

		deltas[i] = delta + DELTA_BIAS;
		nchanges += delta != 0;
	}

	return nchanges;
}

static uint8 *
pack_runs(const uint8 *plane, int noctets, uint8 *changes)
{
	const uint64 high = EACH_BYTE * 0x80;
	uint8	   *out = changes + noctets;

	*out++ = plane[0];
	for (int i = 0; i < noctets; i++, plane += 8)
	{
		uint64		word = load_word(plane) ^ load_word(plane - 1);

		/* Keep one bit of each byte that is not zero, and collect those. */
		word = (((word & ~high) + ~high) | word) & high;
		changes[i] = word * UINT64CONST(0x0002040810204081) >> 56;
		for (uint32 left = changes[i]; left != 0; left &= left - 1)
			*out++ = plane[pg_rightmost_one_pos32(left)];
	}

	return out;
}

/*
 * Pack a plane of "count" bytes into at most count + 1, and return the end of
 * the output.  TEMPCOMPRESS_PLANES_SLACK bytes after that may be clobbered.
 *
 * The plane must be padded to a multiple of PLANE_BLOCK with copies of its
 * last byte.  We may change it, and the byte before it.
 */
uint8 *
tempcompress_planes_pack(uint8 *plane, int count, uint8 *out)
{
	static TempCompressScratch scratch;
	int			padded = TYPEALIGN(PLANE_BLOCK, count);
	int			noctets = NUM_OCTETS(count);
	uint8	   *deltas;
	TempCompressPlaneForm form = PLANE_RAW;
	int			bits = 0;
	int			size = count;
	uint8		min;
	uint8		max;
	uint8		min_delta;
	uint8		max_delta;
	uint8		middle;
	uint8		above;
	uint8		below;
	uint8		gap_start;
	uint8		gap_size;
	int			range_bits;
	int			gap_bits;
	int			delta_bits;
	int			nchanges;

	if (memcmp(plane, plane + 1, count - 1) == 0)
	{
		*out++ = PLANE_TAG(PLANE_RANGE, 0);
		*out++ = plane[0];
		return out;
	}

	/* Find the smallest form.  A slower one has to be clearly smaller. */
	find_span(plane, padded, 0, &min, &max);
	range_bits = bits_for(max - min);
	if (1 + noctets * range_bits < size)
	{
		form = PLANE_RANGE;
		bits = range_bits;
		size = 1 + noctets * bits;
	}

	/* Seen from the middle, the bytes below it wrap around to the top. */
	middle = (min + max + 1) / 2;
	find_span(plane, padded, middle, &above, &below);
	gap_start = middle + below + 1;
	gap_size = middle + above - gap_start;
	gap_bits = bits_for(max - min - gap_size);
	if (3 + noctets * gap_bits < size)
	{
		form = PLANE_GAP;
		bits = gap_bits;
		size = 3 + noctets * bits;
	}

	plane[-1] = plane[0];
	deltas = tempcompress_scratch(&scratch, padded);
	nchanges = take_deltas(plane, padded, deltas);
	find_span(deltas, padded, 0, &min_delta, &max_delta);
	delta_bits = bits_for(max_delta - min_delta);
	if (2 + noctets * delta_bits < size - noctets / 2)
	{
		form = PLANE_DELTA;
		bits = delta_bits;
		size = 2 + noctets * bits;
	}

	if (noctets + 1 + nchanges < size - noctets / 2)
	{
		form = PLANE_RUNS;
		bits = 0;
	}

	*out++ = PLANE_TAG(form, bits);
	switch (form)
	{
		case PLANE_RAW:
			memcpy(out, plane, count);
			return out + count;

		case PLANE_RANGE:
			*out++ = min;
			return pack_bits(plane, count, min, bits, out);

		case PLANE_GAP:
			*out++ = gap_start;
			*out++ = gap_size;
			*out++ = min;
			lower_bytes(plane, padded, gap_start, gap_size);
			return pack_bits(plane, count, min, bits, out);

		case PLANE_DELTA:
			*out++ = plane[0];
			*out++ = min_delta;
			return pack_bits(deltas, count, min_delta, bits, out);

		case PLANE_RUNS:
			return pack_runs(plane, noctets, out);
	}

	pg_unreachable();
}

static void
unpack_runs(const uint8 *changes, int noctets, uint8 *plane)
{
	const uint8 *value = changes + noctets;

	for (int i = 0; i < noctets; i++)
	{
		uint64		word = EACH_BYTE * value[0];

		/* Each change turns the rest of the word into the next value. */
		for (uint32 left = changes[i]; left != 0; left &= left - 1, value++)
			word ^= EACH_BYTE * (value[0] ^ value[1]) <<
				(BITS_PER_BYTE * pg_rightmost_one_pos32(left));
		store_word(plane + i * 8, word);
	}
}

/*
 * Unpack a plane of "count" bytes, into space for a multiple of PLANE_BLOCK.
 * Returns the end of its packed form, or NULL if that is invalid or runs past
 * "end".  TEMPCOMPRESS_PLANES_SLACK bytes after "end" may be read, but do not matter.
 */
const uint8 *
tempcompress_planes_unpack(const uint8 *in, const uint8 *end, uint8 *plane, int count)
{
	int			noctets = NUM_OCTETS(count);
	int			tag;
	int			bits;
	int			size;
	uint8		value;

	if (in == end)
		return NULL;
	tag = *in++;
	bits = PLANE_TAG_BITS(tag);

	switch (PLANE_TAG_FORM(tag))
	{
		case PLANE_RAW:
			size = count;
			if (size > end - in)
				return NULL;
			memcpy(plane, in, count);
			break;

		case PLANE_RANGE:
			size = 1 + noctets * bits;
			if (size > end - in)
				return NULL;
			if (bits == 0)
				memset(plane, in[0], count);
			else
				unpack_bits(in + 1, count, in[0], bits, plane);
			break;

		case PLANE_GAP:
			size = 3 + noctets * bits;
			if (size > end - in)
				return NULL;
			unpack_bits(in + 3, count, in[2], bits, plane);
			lower_bytes(plane, noctets * 8, in[0], -in[1]);
			break;

		case PLANE_DELTA:
			size = 2 + noctets * bits;
			if (size > end - in)
				return NULL;
			unpack_bits(in + 2, count, in[1], bits, plane);
			value = in[0];
			for (int i = 0; i < count; i++)
			{
				value += plane[i] - DELTA_BIAS;
				plane[i] = value;
			}
			break;

		case PLANE_RUNS:
			if (noctets > end - in)
				return NULL;
			size = noctets + 1 + pg_popcount((const char *) in, noctets);
			if (size > end - in)
				return NULL;
			unpack_runs(in, noctets, plane);
			break;

		default:
			return NULL;
	}

	return in + size;
}
