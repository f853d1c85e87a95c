/*-------------------------------------------------------------------------
 *
 * planes_pack.c
 *	  Compact forms of a single byte plane.
 *
 * A plane holds the same byte of many rows.  Most are constant, or vary over
 * a small range or a few values, or are random.  All of those can be stored
 * in close to their least size with no search for matches.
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
 *	PLANE_DICT		2^bits values; for each byte, an index into them
 *	PLANE_RUNS		a bitmap of the bytes that differ from the one before; the
 *					first byte, and those bytes
 *
 * The numbers "for each byte" take the given number of bits each.  A constant
 * plane is a PLANE_RANGE of zero bits.  PLANE_GAP suits digits mixed with
 * letters or punctuation, and small numbers of either sign; it is much quicker
 * than PLANE_DICT.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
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
#include "storage/tempcompress_simd.h"

typedef enum TempCompressPlaneForm
{
	PLANE_RAW,
	PLANE_RANGE,
	PLANE_GAP,
	PLANE_DELTA,
	PLANE_DICT,
	PLANE_RUNS,
} TempCompressPlaneForm;

#define PLANE_TAG(form, bits)	((form) << 3 | (bits))
#define PLANE_TAG_FORM(tag)		((tag) >> 3)
#define PLANE_TAG_BITS(tag)		((tag) & 7)

#define MAX_DICT_BITS	5

/* Numbers are packed eight at a time, into "bits" bytes. */
#define NUM_OCTETS(count)	(((count) + 7) / 8)

#define EACH_BYTE		UINT64CONST(0x0101010101010101)
#define EACH_UINT16		UINT64CONST(0x0001000100010001)
#define EACH_UINT32		UINT64CONST(0x0000000100000001)
#define LOW_BITS(n)		((UINT64CONST(1) << (n)) - 1)
#define LOW_NIBBLES		(EACH_BYTE * LOW_BITS(4))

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

/* The space that pack_bits() takes. */
static inline int
packed_size(int count, int bits)
{
	return bits == 4 ? TYPEALIGN(PLANE_BLOCK, count) / 2 : NUM_OCTETS(count) * bits;
}

/*
 * Store the excess of each byte over "base" in the given number of bits.
 *
 * In general we close up the gaps between bytes, then between pairs, then
 * between fours.  Four bits, which is what digits need, has a much quicker
 * way: the second half of the plane is laid over the first.
 */
static uint8 *
pack_bits(const uint8 *bytes, int count, uint8 base, int bits, uint8 *out)
{
	const uint64 bases = EACH_BYTE * base;
	const uint64 low_bytes = EACH_UINT16 * LOW_BITS(8);
	const uint64 low_pairs = EACH_UINT32 * LOW_BITS(16);

	if (bits == 4)
	{
		int			half = packed_size(count, bits);

		for (int i = 0; i < half; i += 8)
			store_word(out + i, (load_word(bytes + i) - bases) |
					   (load_word(bytes + half + i) - bases) << 4);
		return out + half;
	}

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

	if (bits == 4)
	{
		int			half = packed_size(count, bits);

		for (int i = 0; i < half; i += 8)
		{
			uint64		word = load_word(in + i);

			store_word(bytes + i, (word & LOW_NIBBLES) + bases);
			store_word(bytes + half + i, (word >> 4 & LOW_NIBBLES) + bases);
		}
		return;
	}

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
 * Replace each of "count" bytes, a multiple of eight, by its biased difference
 * from the one before.  The high bits are kept out of the subtraction, so that
 * nothing is borrowed from the next byte.
 */
static void
take_deltas(uint8 *plane, int count)
{
	const uint64 high = EACH_BYTE * PLANE_DELTA_BIAS;

	for (int i = count - 8; i >= 0; i -= 8)
	{
		uint64		word = load_word(plane + i);
		uint64		before = load_word(plane + i - 1);

		store_word(plane + i,
				   ((word | high) - (before & ~high)) ^ ((word ^ before) & high));
	}
}

/* Replace each of "count" bytes, rounded up to four, by its table entry. */
static void
translate(const uint8 *bytes, int count, const uint8 *table, uint8 *out)
{
	for (int i = 0; i < count; i += 4)
	{
		out[i] = table[bytes[i]];
		out[i + 1] = table[bytes[i + 1]];
		out[i + 2] = table[bytes[i + 2]];
		out[i + 3] = table[bytes[i + 3]];
	}
}

/*
 * Collect the distinct values in a plane, and set indexes[] to the place of
 * each among them.  Returns their number, or 0 if it exceeds "limit".
 */
static int
find_values(const uint8 *plane, int count, TempCompressPlaneStats stats, int limit,
			uint8 *values, uint8 *indexes)
{
	uint64		seen = 0;
	int			step = Max(count / (4 * limit), 1) | 1;
	int			nvalues = 0;

	/* If there are too many, the low bits of a sample usually show it. */
	for (int i = 0; i < count; i += step)
		seen |= UINT64CONST(1) << (plane[i] % 64);
	if (pg_popcount64(seen) > limit)
		return 0;

	memset(indexes, 0, PG_UINT8_MAX + 1);
	for (int i = 0; i < count; i += 4)
	{
		indexes[plane[i]] = 1;
		indexes[plane[i + 1]] = 1;
		indexes[plane[i + 2]] = 1;
		indexes[plane[i + 3]] = 1;
	}

	for (int value = stats.min; value <= stats.max; value++)
	{
		int			present = indexes[value];

		values[nvalues] = value;
		indexes[value] = nvalues;
		nvalues += present;
	}

	return nvalues <= limit ? nvalues : 0;
}

/*
 * Pack a plane of "count" bytes into at most count + 1, and return the end of
 * the output.  TEMPCOMPRESS_PLANES_SLACK bytes after that may be clobbered.
 *
 * The plane must be padded to a multiple of PLANE_BLOCK with copies of its
 * last byte.  We use it, and the byte before it, as workspace.
 */
uint8 *
tempcompress_planes_pack(uint8 *plane, int count, uint8 *out)
{
	static TempCompressScratch scratch;
	int			padded = TYPEALIGN(PLANE_BLOCK, count);
	int			noctets = NUM_OCTETS(count);
	uint8	   *changes;
	uint8		values[PG_UINT8_MAX + 1];
	uint8		indexes[PG_UINT8_MAX + 1];
	TempCompressPlaneStats stats;
	TempCompressPlaneForm form = PLANE_RAW;
	int			bits = 0;
	int			size = count;
	uint8		middle;
	uint8		above;
	uint8		below;
	uint8		gap_start;
	uint8		gap_size;
	int			range_bits;
	int			gap_bits;
	int			delta_bits;
	int			runs_size;
	int			dict_bits;

	if (memcmp(plane, plane + 1, count - 1) == 0)
	{
		*out++ = PLANE_TAG(PLANE_RANGE, 0);
		*out++ = plane[0];
		return out;
	}

	changes = tempcompress_scratch(&scratch, padded / BITS_PER_BYTE);
	plane[-1] = plane[0];
	stats = plane_survey(plane, padded, changes);

	/* Find the smallest form.  A slower one has to be clearly smaller. */
	range_bits = bits_for(stats.max - stats.min);
	if (1 + packed_size(count, range_bits) < size)
	{
		form = PLANE_RANGE;
		bits = range_bits;
		size = 1 + packed_size(count, bits);
	}

	/* Seen from the middle, the bytes below it wrap around to the top. */
	middle = (stats.min + stats.max + 1) / 2;
	plane_span(plane, padded, middle, &above, &below);
	gap_start = middle + below + 1;
	gap_size = middle + above - gap_start;
	gap_bits = bits_for(stats.max - stats.min - gap_size);
	if (3 + packed_size(count, gap_bits) < size)
	{
		form = PLANE_GAP;
		bits = gap_bits;
		size = 3 + packed_size(count, bits);
	}

	delta_bits = bits_for(stats.max_delta - stats.min_delta);
	if (2 + packed_size(count, delta_bits) < size - noctets / 2)
	{
		form = PLANE_DELTA;
		bits = delta_bits;
		size = 2 + packed_size(count, bits);
	}

	runs_size = noctets + 1 + pg_popcount((const char *) changes, noctets);
	if (runs_size < size - noctets / 2)
	{
		form = PLANE_RUNS;
		bits = 0;
		size = runs_size;
	}

	dict_bits = MAX_DICT_BITS;
	while (dict_bits > 0 &&
		   (1 << dict_bits) + packed_size(count, dict_bits) >= size - noctets / 2)
		dict_bits--;
	if (dict_bits > 0)
	{
		int			nvalues = find_values(plane, padded, stats, 1 << dict_bits,
										  values, indexes);

		if (nvalues > 0)
		{
			form = PLANE_DICT;
			bits = bits_for(nvalues - 1);
			memset(values + nvalues, 0, (1 << bits) - nvalues);
		}
	}

	*out++ = PLANE_TAG(form, bits);
	switch (form)
	{
		case PLANE_RAW:
			memcpy(out, plane, count);
			return out + count;

		case PLANE_RANGE:
			*out++ = stats.min;
			return pack_bits(plane, count, stats.min, bits, out);

		case PLANE_GAP:
			*out++ = gap_start;
			*out++ = gap_size;
			*out++ = stats.min;
			plane_lower(plane, padded, gap_start, gap_size);
			return pack_bits(plane, count, stats.min, bits, out);

		case PLANE_DELTA:
			*out++ = plane[0];
			*out++ = stats.min_delta;
			take_deltas(plane, padded);
			return pack_bits(plane, count, stats.min_delta, bits, out);

		case PLANE_DICT:
			memcpy(out, values, 1 << bits);
			translate(plane, padded, indexes, plane);
			return pack_bits(plane, count, 0, bits, out + (1 << bits));

		case PLANE_RUNS:
			memcpy(out, changes, noctets);
			out += noctets;
			*out++ = plane[0];
			for (int i = 0; i < noctets; i++)
			{
				for (uint32 left = changes[i]; left != 0; left &= left - 1)
					*out++ = plane[i * 8 + pg_rightmost_one_pos32(left)];
			}
			return out;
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
			size = 1 + packed_size(count, bits);
			if (size > end - in)
				return NULL;
			if (bits == 0)
				memset(plane, in[0], count);
			else
				unpack_bits(in + 1, count, in[0], bits, plane);
			break;

		case PLANE_GAP:
			size = 3 + packed_size(count, bits);
			if (size > end - in)
				return NULL;
			unpack_bits(in + 3, count, in[2], bits, plane);
			plane_lower(plane, TYPEALIGN(PLANE_BLOCK, count), in[0], -in[1]);
			break;

		case PLANE_DELTA:
			size = 2 + packed_size(count, bits);
			if (size > end - in)
				return NULL;
			unpack_bits(in + 2, count, in[1], bits, plane);
			value = in[0];
			for (int i = 0; i < count; i++)
			{
				value += plane[i] - PLANE_DELTA_BIAS;
				plane[i] = value;
			}
			break;

		case PLANE_DICT:
			size = (1 << bits) + packed_size(count, bits);
			if (size > end - in)
				return NULL;
			unpack_bits(in + (1 << bits), count, 0, bits, plane);
			translate(plane, count, in, plane);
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
