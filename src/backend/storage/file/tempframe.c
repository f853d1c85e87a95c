/*-------------------------------------------------------------------------
 *
 * tempframe.c
 *	  Frames, the unit in which temporary files are compressed.
 *
 * A frame is a piece of data that can be checked and decompressed without
 * looking at any other.  This file converts between data and frames in
 * memory; storing frames and finding them again is the caller's business.
 * See README.compression for the whole picture.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/file/tempframe.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "miscadmin.h"
#include "storage/tempframe.h"
#include "utils/memdebug.h"
#include "utils/memutils.h"

StaticAssertDecl(COMPRESS_BLCKSZ >= BLCKSZ &&
				 COMPRESS_BLCKSZ <= TEMPFRAME_MAX_LENGTH,
				 "COMPRESS_BLCKSZ is out of range");

/*
 * A process may spend this much, plus a fraction of hash_mem, on full-size
 * frame buffers.  With the default settings that comes to 128 buffers.
 */
#define TEMPFRAME_ALLOWANCE_BASE		(3 * 1024 * 1024)
#define TEMPFRAME_ALLOWANCE_DIVISOR		8

/* A claim on that allowance, which lasts as long as a memory context. */
typedef struct TempFrameReservation
{
	MemoryContextCallback callback;
	size_t		size;
} TempFrameReservation;

/* A payload that is split is this, then the planes, then the rest. */
typedef struct TempFramePrefix
{
	unsigned	planes_len:30,	/* as stored */
				planes_compressed:1,
				rest_compressed:1;
} TempFramePrefix;

static size_t reserved_size = 0;
static TempFrameSpace planes_scratch;
static TempFrameSpace rest_scratch;

/*
 * Return a TempFrameId.stream that no other running process has been given.
 */
uint64
tempframe_new_stream(void)
{
	static uint32 counter = 0;

	return ((uint64) MyProcPid << 32) | counter++;
}

/*
 * Return at least "size" bytes of workspace.  What it held before is lost.
 */
void *
tempframe_space(TempFrameSpace *scratch, size_t size)
{
	if (size > scratch->size)
	{
		/* Round up, to avoid growing in many small steps. */
		size_t		new_size = TYPEALIGN(1024, size);
		void	   *larger = MemoryContextAlloc(TopMemoryContext, new_size);

		if (scratch->data != NULL)
			pfree(scratch->data);
		scratch->data = larger;
		scratch->size = new_size;
	}

	return scratch->data;
}

/*
 * Return a buffer of at least "size" bytes, in which to hold a frame on its
 * way to or from disk.
 *
 * The process has only one.  Its contents last until the next call of this
 * function, or until a frame is encoded.
 */
char *
tempframe_scratch(size_t size)
{
	static TempFrameSpace scratch;

	return tempframe_space(&scratch, size);
}

static pg_crc32c
tempframe_checksum(TempFrameId id, const char *frame, size_t stored_len)
{
	pg_crc32c	crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, &id, sizeof(id));
	COMP_CRC32C(crc, frame + sizeof(crc), stored_len - sizeof(crc));
	FIN_CRC32C(crc);

	return crc;
}

/*
 * Store data at dst, compressed if there is a codec and it helps.  Returns
 * the length stored, which is "len" if and only if it is not compressed.
 */
static size_t
tempframe_compress(const TempCodec *codec, const char *data, size_t len,
				   char *dst)
{
	size_t		compressed_len = codec ? codec->compress(data, len, dst) : len;

	if (compressed_len < len)
		return compressed_len;

	memcpy(dst, data, len);
	return len;
}

/*
 * Fill in the header of a frame, and return its length.
 */
static size_t
tempframe_seal(char *frame, TempFrameId id, TempCompression method,
			   bool planes, size_t payload_len)
{
	TempFrameHeader *header = (TempFrameHeader *) frame;
	size_t		stored_len = sizeof(TempFrameHeader) + payload_len;

	header->method = method;
	header->planes = planes;
	header->length = payload_len;
	header->crc = tempframe_checksum(id, frame, stored_len);

	return stored_len;
}

/*
 * Make a frame of "len" bytes of data, in the scratch buffer.
 *
 * Returns the frame, and its length in *stored_len.  Data that the method
 * fails to shrink is stored as it is.
 */
const char *
tempframe_encode(TempCompression method, TempFrameId id,
				 const void *data, size_t len, size_t *stored_len)
{
	const TempCodec *codec = tempcodec_lookup(method);
	char	   *frame;
	size_t		payload_len;

	Assert(codec != NULL || method == TEMP_COMPRESSION_NONE);

	if (len > TEMPFRAME_MAX_LENGTH)
		elog(ERROR, "cannot store %zu bytes in one frame", len);

	/*
	 * Tuples can contain uninitialized padding.  It affects the bytes that we
	 * produce, but not whether they decode correctly.
	 */
	VALGRIND_MAKE_MEM_DEFINED(data, len);

	frame = tempframe_scratch(sizeof(TempFrameHeader) +
							  (codec ? codec->bound(len) : len));
	payload_len = tempframe_compress(codec, data, len,
									 frame + sizeof(TempFrameHeader));
	if (payload_len == len)
		method = TEMP_COMPRESSION_NONE;

	*stored_len = tempframe_seal(frame, id, method, false, payload_len);
	return frame;
}

/*
 * Likewise, but make the first "width" bytes of the given rows into planes.
 *
 * The planes and the rest have little in common, so they are compressed
 * separately.  Packing often leaves a codec nothing to find in the planes;
 * compress_planes says whether to let it look.
 */
const char *
tempframe_encode_planes(TempCompression method, TempFrameId id,
						const void *data, size_t len,
						const PlaneRows *rows, int width, bool compress_planes,
						size_t *stored_len)
{
	const TempCodec *codec = tempcodec_lookup(method);
	char	   *planes = tempframe_space(&planes_scratch, TEMPPLANES_BOUND(len));
	char	   *rest = tempframe_space(&rest_scratch, len);
	size_t		planes_len;
	size_t		rest_len;
	size_t		rest_stored;
	size_t		payload_len;
	TempFramePrefix prefix;
	char	   *frame;
	char	   *payload;

	Assert(codec != NULL && len <= TEMPFRAME_MAX_LENGTH);

	planes_len = tempplanes_split(data, len, rows, width, planes, rest, &rest_len);

	frame = tempframe_scratch(sizeof(TempFrameHeader) + sizeof(prefix) +
							  codec->bound(planes_len) + codec->bound(rest_len));
	payload = frame + sizeof(TempFrameHeader);
	payload_len = sizeof(prefix);

	prefix.planes_len = tempframe_compress(compress_planes ? codec : NULL,
										   planes, planes_len,
										   payload + payload_len);
	payload_len += prefix.planes_len;

	/* If the rest is only some odd ends, it is not worth starting a codec. */
	rest_stored = tempframe_compress(rest_len > len / 64 ? codec : NULL,
									 rest, rest_len,
									 payload + payload_len);
	payload_len += rest_stored;

	if (payload_len >= len)
		return tempframe_encode(TEMP_COMPRESSION_NONE, id, data, len, stored_len);

	prefix.planes_compressed = prefix.planes_len < planes_len;
	prefix.rest_compressed = rest_stored < rest_len;
	memcpy(payload, &prefix, sizeof(prefix));

	*stored_len = tempframe_seal(frame, id, method, true, payload_len);
	return frame;
}

/*
 * Like codec->decompress(), for a payload that is split.
 */
static ssize_t
tempframe_decode_planes(const TempCodec *codec, const char *payload, size_t len,
						char *data, size_t capacity)
{
	size_t		planes_capacity = TEMPPLANES_BOUND(capacity) - TEMPPLANES_SLACK;
	char	   *planes = tempframe_space(&planes_scratch, TEMPPLANES_BOUND(capacity));
	const char *rest;
	ssize_t		planes_len;
	ssize_t		rest_len;
	TempFramePrefix prefix;

	if (len < sizeof(prefix))
		return -1;
	memcpy(&prefix, payload, sizeof(prefix));
	payload += sizeof(prefix);
	len -= sizeof(prefix);
	if (prefix.planes_len > len)
		return -1;

	/* Copy even uncompressed planes, since they need slack after them. */
	planes_len = prefix.planes_len;
	if (prefix.planes_compressed)
		planes_len = codec->decompress(payload, planes_len, planes, planes_capacity);
	else
		memcpy(planes, payload, planes_len);

	rest = payload + prefix.planes_len;
	rest_len = len - prefix.planes_len;
	if (prefix.rest_compressed)
	{
		char	   *buffer = tempframe_space(&rest_scratch, capacity);

		rest_len = codec->decompress(rest, rest_len, buffer, capacity);
		rest = buffer;
	}

	if (planes_len < 0 || rest_len < 0)
		return -1;
	return tempplanes_join(planes, planes_len, rest, rest_len, data, capacity);
}

/*
 * Check a frame, and extract its data into a buffer of "capacity" bytes.
 *
 * On success, returns NULL and sets *len to the length of the data.
 * Otherwise returns a description of what is wrong with the frame.
 */
const char *
tempframe_decode(TempFrameId id, const char *frame, size_t stored_len,
				 void *data, size_t capacity, size_t *len)
{
	TempFrameHeader header;
	const char *payload = frame + sizeof(header);

	Assert(stored_len >= sizeof(header));
	memcpy(&header, frame, sizeof(header));

	if (!EQ_CRC32C(header.crc, tempframe_checksum(id, frame, stored_len)))
		return "The frame's checksum does not match.";
	if (header.length != stored_len - sizeof(header) || header.length > capacity)
		return "The frame's length is invalid.";

	if (header.method == TEMP_COMPRESSION_NONE)
	{
		memcpy(data, payload, header.length);
		*len = header.length;
	}
	else
	{
		const TempCodec *codec = tempcodec_lookup(header.method);
		ssize_t		result;

		if (codec == NULL)
			return "The frame's compression method is unknown.";
		if (header.planes)
			result = tempframe_decode_planes(codec, payload, header.length,
											 data, capacity);
		else
			result = codec->decompress(payload, header.length, data, capacity);
		if (result < 0)
			return "The frame could not be decompressed.";
		*len = result;
	}

	return NULL;
}

static void
tempframe_release(void *arg)
{
	TempFrameReservation *reservation = arg;

	Assert(reserved_size >= reservation->size);
	reserved_size -= reservation->size;
}

/*
 * Ask for permission to hold "nbuffers" buffers of COMPRESS_BLCKSZ bytes.
 *
 * Nothing limits the number of temporary files that a query has open, and the
 * executor's sizing decisions assume about BLCKSZ bytes for each.  Rather
 * than making those decisions depend on compression, we give full-size frames
 * to whoever asks first, until a modest allowance is used up.
 *
 * Returns a new child of "parent" to allocate the buffers in; deleting it,
 * directly or in error cleanup, ends the reservation.  Returns NULL if the
 * caller has to make do with small frames.
 */
MemoryContext
tempframe_reserve(MemoryContext parent, int nbuffers)
{
	size_t		size = (size_t) nbuffers * COMPRESS_BLCKSZ;
	TempFrameReservation *reservation;
	MemoryContext context;

	if (reserved_size + size > TEMPFRAME_ALLOWANCE_BASE +
		get_hash_memory_limit() / TEMPFRAME_ALLOWANCE_DIVISOR)
		return NULL;

	context = AllocSetContextCreate(parent, "temporary file frames",
									ALLOCSET_SMALL_SIZES);
	reservation = MemoryContextAlloc(context, sizeof(TempFrameReservation));
	reservation->callback.func = tempframe_release;
	reservation->callback.arg = reservation;
	reservation->size = size;
	MemoryContextRegisterResetCallback(context, &reservation->callback);
	reserved_size += size;

	return context;
}
