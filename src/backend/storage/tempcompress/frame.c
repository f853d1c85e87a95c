/*-------------------------------------------------------------------------
 *
 * frame.c
 *	  One frame: encoding, checking and decoding it.
 *
 * A frame is a piece of data that can be checked and decompressed without
 * looking at any other.  This file works in memory only; storing frames and
 * finding them again is the business of stream.c.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/frame.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_crc32c.h"
#include "storage/tempcompress_internal.h"

#if defined(__x86_64__) && \
	(defined(USE_SSE42_CRC32C) || defined(USE_SSE42_CRC32C_WITH_RUNTIME_CHECK))
#include <nmmintrin.h>
#define USE_CRC32C_LANES
#endif

StaticAssertDecl(COMPRESS_BLCKSZ >= BLCKSZ &&
				 COMPRESS_BLCKSZ <= TEMPCOMPRESS_MAX_DATA,
				 "COMPRESS_BLCKSZ is out of range");

/* A payload that is split is this, then the planes, then the rest. */
typedef struct TempCompressSplit
{
	unsigned	planes_len:30,	/* as stored */
				planes_compressed:1,
				rest_compressed:1;
} TempCompressSplit;

#ifdef USE_CRC32C_LANES
/*
 * A CRC instruction has to wait for the result of the one before, so several
 * independent CRCs take no longer than one.  Deal the words of the data out to
 * four, and add those to "crc".
 */
pg_attribute_target("sse4.2")
static pg_crc32c
frame_crc_lanes(pg_crc32c crc, const char *data, size_t len)
{
	uint64		lanes[4] = {0};

	for (; len >= sizeof(lanes); data += sizeof(lanes), len -= sizeof(lanes))
	{
		uint64		a,
					b,
					c,
					d;

		memcpy(&a, data, 8);
		memcpy(&b, data + 8, 8);
		memcpy(&c, data + 16, 8);
		memcpy(&d, data + 24, 8);
		lanes[0] = _mm_crc32_u64(lanes[0], a);
		lanes[1] = _mm_crc32_u64(lanes[1], b);
		lanes[2] = _mm_crc32_u64(lanes[2], c);
		lanes[3] = _mm_crc32_u64(lanes[3], d);
	}

	/*
	 * Another CRC would not do here.  Being linear, it would let a change in
	 * one lane cancel the same change in the next.
	 */
	for (int i = 0; i < 4; i++)
		crc = murmurhash32(crc) ^ (uint32) lanes[i];

	return pg_comp_crc32c_sse42(crc, data, len);
}
#endif

/*
 * The result depends on the processor, which is fine for a file that only
 * this server will read.
 */
static uint32
frame_checksum(const char *frame, size_t stored_len, TempCompressFrameId id)
{
	const char *data = frame + sizeof(uint32);
	size_t		len = stored_len - sizeof(uint32);
	pg_crc32c	crc;

	INIT_CRC32C(crc);

#ifdef USE_CRC32C_LANES
	/* The first call chooses an implementation.  AVX-512 needs no help. */
	crc = pg_comp_crc32c(crc, &id, sizeof(id));
	if (pg_comp_crc32c == pg_comp_crc32c_sse42)
		return frame_crc_lanes(crc, data, len);
#else
	COMP_CRC32C(crc, &id, sizeof(id));
#endif
	COMP_CRC32C(crc, data, len);

	return crc;
}

/*
 * Compress data into a frame, for which there must be TEMPCOMPRESS_BOUND(len)
 * bytes.  Returns its length, or 0 if a raw frame would be no larger.
 */
size_t
tempcompress_frame_compress(TempCompression method, const char *data, size_t len,
							char *frame)
{
	TempCompressHeader header = {.method = method,.data_len = len};
	size_t		stored_len = sizeof(header);

	Assert(len <= TEMPCOMPRESS_MAX_DATA);

	stored_len += tempcompress_codec_compress(method, data, len, frame + stored_len);
	if (stored_len >= TEMPCOMPRESS_RAW_HEADER + len)
		return 0;

	header.stored_len = stored_len;
	memcpy(frame, &header, sizeof(header));

	return stored_len;
}

/*
 * Store a part of a payload, compressed if that is wanted and it helps.
 * Returns the length stored, which is "len" if and only if it is not.
 */
static size_t
frame_store_part(TempCompression method, bool wanted, const char *src, size_t len,
				 char *dst)
{
	size_t		stored_len = wanted ? tempcompress_codec_compress(method, src, len, dst) : len;

	if (stored_len < len)
		return stored_len;

	memcpy(dst, src, len);
	return len;
}

/*
 * Like tempcompress_frame_compress(), but make the first "width" bytes of the
 * given rows into planes.
 *
 * The planes and the rest have little in common, so they are compressed
 * separately.  Packing often leaves a codec nothing to find in the planes;
 * compress_planes says whether to let it look.
 */
size_t
tempcompress_frame_split(TempCompression method, const char *data, size_t len,
						 const TempCompressRows *rows, int width,
						 bool compress_planes, char *frame)
{
	char	   *planes = tempcompress_scratch(TEMPCOMPRESS_SCRATCH_PLANES,
											  TEMPCOMPRESS_PLANES_BOUND(len));
	char	   *rest = tempcompress_scratch(TEMPCOMPRESS_SCRATCH_REST, len);
	TempCompressHeader header = {.method = method,.planes = true,.data_len = len};
	TempCompressSplit split;
	size_t		stored_len = sizeof(header) + sizeof(split);
	size_t		planes_len;
	size_t		rest_len;
	size_t		n;

	planes_len = tempcompress_planes_split(data, len, rows, width, planes, rest, &rest_len);

	n = frame_store_part(method, compress_planes, planes, planes_len, frame + stored_len);
	split.planes_len = n;
	split.planes_compressed = n < planes_len;
	stored_len += n;

	/* If the rest is only some odd ends, it is not worth starting a codec. */
	n = frame_store_part(method, rest_len > len / 64, rest, rest_len, frame + stored_len);
	split.rest_compressed = n < rest_len;
	stored_len += n;

	if (stored_len >= TEMPCOMPRESS_RAW_HEADER + len)
		return 0;

	header.stored_len = stored_len;
	memcpy(frame, &header, sizeof(header));
	memcpy(frame + sizeof(header), &split, sizeof(split));

	return stored_len;
}

/*
 * Like tempcompress_codec_decompress(), for a payload that is split.
 */
static ssize_t
frame_join(TempCompression method, const char *payload, size_t len,
		   char *data, size_t capacity)
{
	size_t		bound = TEMPCOMPRESS_PLANES_BOUND(capacity);
	char	   *planes = tempcompress_scratch(TEMPCOMPRESS_SCRATCH_PLANES, bound);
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
		char	   *buffer = tempcompress_scratch(TEMPCOMPRESS_SCRATCH_REST, capacity);

		rest_len = tempcompress_codec_decompress(method, rest, rest_len, buffer, capacity);
		rest = buffer;
	}

	if (planes_len < 0 || rest_len < 0)
		return -1;
	return tempcompress_planes_join(planes, planes_len, rest, rest_len, data, capacity);
}

/*
 * Make a raw frame, and return its length.  The data may be in place already,
 * at frame + TEMPCOMPRESS_RAW_HEADER.
 */
size_t
tempcompress_frame_raw(const char *data, size_t len, char *frame)
{
	TempCompressHeader header = {
		.method = TEMP_COMPRESSION_NONE,
		.stored_len = TEMPCOMPRESS_RAW_HEADER + len,
	};

	Assert(len <= TEMPCOMPRESS_MAX_DATA);
	memcpy(frame, &header, TEMPCOMPRESS_RAW_HEADER);
	if (data != frame + TEMPCOMPRESS_RAW_HEADER)
		memcpy(frame + TEMPCOMPRESS_RAW_HEADER, data, len);

	return header.stored_len;
}

/*
 * Complete a frame by giving it a checksum.
 */
void
tempcompress_frame_seal(char *frame, TempCompressFrameId id)
{
	size_t		stored_len = tempcompress_frame_header(frame).stored_len;
	uint32		checksum = frame_checksum(frame, stored_len, id);

	memcpy(frame, &checksum, sizeof(checksum));
}

/*
 * Check a frame that should hold "len" bytes, and put them at "data", which
 * may be where a raw frame has them already.
 *
 * Returns NULL, or a description of what is wrong with the frame.
 */
const char *
tempcompress_frame_decode(const char *frame, size_t stored_len,
						  TempCompressFrameId id, char *data, size_t len)
{
	TempCompressHeader header = {0};
	ssize_t		result;

	Assert(stored_len >= TEMPCOMPRESS_RAW_HEADER);
	memcpy(&header, frame, Min(stored_len, sizeof(header)));

	if (header.checksum != frame_checksum(frame, stored_len, id))
		return "The frame's checksum does not match.";
	if (header.stored_len != stored_len)
		return "The frame's length is invalid.";

	if (header.method == TEMP_COMPRESSION_NONE)
	{
		if (stored_len != TEMPCOMPRESS_RAW_HEADER + len)
			return "The frame's length is invalid.";
		if (data != frame + TEMPCOMPRESS_RAW_HEADER)
			memcpy(data, frame + TEMPCOMPRESS_RAW_HEADER, len);
		return NULL;
	}

	if (stored_len < sizeof(header) || header.data_len != len)
		return "The frame's length is invalid.";
	frame += sizeof(header);
	stored_len -= sizeof(header);

	if (header.method >= NUM_TEMP_METHODS)
		return "The frame's compression method is unknown.";

	if (header.planes)
		result = frame_join(header.method, frame, stored_len, data, len);
	else
		result = tempcompress_codec_decompress(header.method, frame, stored_len,
											   data, len);

	return result == (ssize_t) len ? NULL : "The frame could not be decompressed.";
}
