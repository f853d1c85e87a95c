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

TempFrameUsage pgTempFrameUsage;

static size_t reserved_size = 0;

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
 * Return a buffer of at least "size" bytes, in which to hold a frame on its
 * way to or from disk.
 *
 * The process has only one.  Its contents last until the next call of this
 * function or of tempframe_encode().
 */
char *
tempframe_scratch(size_t size)
{
	static char *scratch = NULL;
	static size_t scratch_size = 0;

	if (size > scratch_size)
	{
		char	   *larger = MemoryContextAlloc(TopMemoryContext, size);

		if (scratch != NULL)
			pfree(scratch);
		scratch = larger;
		scratch_size = size;
	}

	return scratch;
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
	TempFrameHeader *header;
	char	   *frame;
	char	   *payload;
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
	header = (TempFrameHeader *) frame;
	payload = frame + sizeof(TempFrameHeader);

	payload_len = codec ? codec->compress(data, len, payload) : len;
	if (payload_len >= len)
	{
		method = TEMP_COMPRESSION_NONE;
		payload_len = len;
		memcpy(payload, data, len);
	}

	*stored_len = sizeof(TempFrameHeader) + payload_len;
	header->method = method;
	header->length = payload_len;
	header->crc = tempframe_checksum(id, frame, *stored_len);

	pgTempFrameUsage.frames_encoded++;

	return frame;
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
		result = codec->decompress(payload, header.length, data, capacity);
		if (result < 0)
			return "The frame could not be decompressed.";
		*len = result;
	}

	pgTempFrameUsage.frames_decoded++;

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
