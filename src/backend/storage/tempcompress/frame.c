/*-------------------------------------------------------------------------
 *
 * frame.c
 *	  One frame, which can be checked and decoded without any other.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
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
#include "storage/tempcompress_planes.h"

StaticAssertDecl(COMPRESS_BLCKSZ >= BLCKSZ && COMPRESS_BLCKSZ < (1 << 28),
				 "COMPRESS_BLCKSZ is out of range");

/* The checksum may depend on the processor, as only this server reads it. */
#if defined(__x86_64__) && \
	(defined(USE_SSE42_CRC32C) || defined(USE_SSE42_CRC32C_WITH_RUNTIME_CHECK))
#include <nmmintrin.h>
#define USE_CRC32C_LANES
#endif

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

static uint32
frame_checksum(const char *frame, size_t stored_len, TempCompressFrameId id)
{
	pg_crc32c	crc;

	INIT_CRC32C(crc);
#ifdef USE_CRC32C_LANES
	/* The first call chooses an implementation.  AVX-512 needs no help. */
	crc = pg_comp_crc32c(crc, frame, 0);
	if (pg_comp_crc32c == pg_comp_crc32c_sse42)
		return frame_crc_lanes(pg_comp_crc32c_sse42(crc, &id, sizeof(id)),
							   frame + sizeof(uint32), stored_len - sizeof(uint32));
#endif
	COMP_CRC32C(crc, &id, sizeof(id));
	COMP_CRC32C(crc, frame + sizeof(uint32), stored_len - sizeof(uint32));
	FIN_CRC32C(crc);

	return crc;
}

/*
 * Put a header before a payload, and return the frame's length.  Returns 0 if
 * a raw frame would be no larger.
 */
static size_t
frame_finish(TempCompressHeader header, size_t payload_len, char *frame)
{
	header.stored_len = sizeof(header) + payload_len;
	memcpy(frame, &header, sizeof(header));

	return header.stored_len < TEMPCOMPRESS_RAW_HEADER + header.data_len ? header.stored_len : 0;
}

/*
 * Compress data into a frame, for which there must be TEMPCOMPRESS_BOUND(len)
 * bytes.  Returns its length, or 0 if the data does not shrink.
 */
size_t
tempcompress_frame_compress(TempCompression method, const char *data, size_t len,
							char *frame)
{
	TempCompressHeader header = {.method = method,.data_len = len};

	len = tempcompress_codec_compress(method, data, len, frame + sizeof(header));
	return frame_finish(header, len, frame);
}

/*
 * Likewise, but make the first "width" bytes of the given rows into planes.
 */
size_t
tempcompress_frame_split(TempCompression method, const char *data, size_t len,
						 const TempCompressRows *rows, int width,
						 bool compress_planes, char *frame)
{
	TempCompressHeader header = {.method = method,.planes = true,.data_len = len};

	len = tempcompress_planes_compress(method, data, len, rows, width,
									   compress_planes, frame + sizeof(header));
	return frame_finish(header, len, frame);
}

/*
 * Make a raw frame, and return its length.
 */
size_t
tempcompress_frame_raw(const char *data, size_t len, char *frame)
{
	TempCompressHeader header = {.stored_len = TEMPCOMPRESS_RAW_HEADER + len};

	memcpy(frame, &header, TEMPCOMPRESS_RAW_HEADER);

	/* The data may be in place already. */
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
	uint32		checksum = frame_checksum(frame, tempcompress_frame_header(frame).stored_len, id);

	memcpy(frame, &checksum, sizeof(checksum));
}

/*
 * Return a frame's header, with data_len filled in even if the frame is raw.
 */
TempCompressHeader
tempcompress_frame_header(const char *frame)
{
	TempCompressHeader header;

	memcpy(&header, frame, TEMPCOMPRESS_RAW_HEADER);
	if (header.method == TEMP_COMPRESSION_NONE || header.stored_len < sizeof(header))
		header.data_len = header.stored_len - TEMPCOMPRESS_RAW_HEADER;
	else
		memcpy(&header, frame, sizeof(header));

	return header;
}

/*
 * Could this be the header of the frame at "mark", in a stream that has that end?
 * We cannot verify a header by itself, so only make sure that it is harmless.
 */
bool
tempcompress_frame_fits(TempCompressHeader header, TempCompressMark mark, TempCompressMark end)
{
	return header.stored_len > TEMPCOMPRESS_RAW_HEADER &&
		header.stored_len <= TEMPCOMPRESS_RAW_HEADER + (int64) header.data_len &&
		header.stored_len <= end.offset - mark.offset &&
		header.data_len <= Min(end.pos - mark.pos, COMPRESS_BLCKSZ);
}

/*
 * Check a frame that should hold "len" bytes, and put them at "data", which may
 * be where a raw frame has them already.  Returns NULL, or what is wrong.
 */
const char *
tempcompress_frame_decode(const char *frame, size_t stored_len,
						  TempCompressFrameId id, char *data, size_t len)
{
	TempCompressHeader header;
	ssize_t		result = len;

	memcpy(&header, frame, TEMPCOMPRESS_RAW_HEADER);
	if (header.checksum != frame_checksum(frame, stored_len, id))
		return "The frame's checksum does not match.";
	if (header.stored_len != stored_len || tempcompress_frame_header(frame).data_len != len)
		return "The frame's length is invalid.";

	if (header.method == TEMP_COMPRESSION_NONE)
	{
		if (data != frame + TEMPCOMPRESS_RAW_HEADER)
			memcpy(data, frame + TEMPCOMPRESS_RAW_HEADER, len);
	}
	else if (stored_len < sizeof(header))
		result = -1;
	else if (header.planes)
		result = tempcompress_planes_decompress(header.method, frame + sizeof(header),
												stored_len - sizeof(header), data, len);
	else
		result = tempcompress_codec_decompress(header.method, frame + sizeof(header),
											   stored_len - sizeof(header), data, len);

	return result == (ssize_t) len ? NULL : "The frame could not be decompressed.";
}
