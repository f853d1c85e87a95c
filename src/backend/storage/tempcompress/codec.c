/*-------------------------------------------------------------------------
 *
 * codec.c
 *	  The compression libraries.
 *
 * This is the only temporary-file code that knows which libraries the server
 * was built with.
 *
 * A query can have many thousands of temporary files open, so we keep no
 * library state for each file.  The library contexts belong to the process;
 * they are created on first use and never freed, which also means that there
 * is nothing to clean up after an error.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/codec.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#ifdef USE_LZ4
#include <lz4.h>
#endif
#ifdef USE_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#endif

#include "storage/tempcompress_internal.h"

typedef struct TempCompressCodec
{
	const char *name;

	/* These are NULL if the build lacks the library. */
	size_t		(*compress) (const char *src, size_t len, char *dst);
	ssize_t		(*decompress) (const char *src, size_t len,
							   char *dst, size_t capacity);
} TempCompressCodec;

/* GUC parameter */
int			temp_file_compression = TEMP_COMPRESSION_NONE;

#ifdef USE_LZ4

static size_t
codec_lz4_compress(const char *src, size_t len, char *dst)
{
	int			result = LZ4_compress_default(src, dst, len, LZ4_COMPRESSBOUND(len));

	if (result <= 0)
		elog(ERROR, "lz4 compression failed");

	return result;
}

static ssize_t
codec_lz4_decompress(const char *src, size_t len, char *dst, size_t capacity)
{
	int			result = LZ4_decompress_safe(src, dst, len, capacity);

	return result < 0 ? -1 : result;
}

#else
#define codec_lz4_compress		NULL
#define codec_lz4_decompress	NULL
#endif							/* USE_LZ4 */

#ifdef USE_ZSTD

/*
 * Temporary data is written once and usually read once, so only fast levels
 * can pay for themselves.  On inputs as short as a frame, higher levels find
 * little more to remove anyway.
 */
#define CODEC_ZSTD_LEVEL	1

static void
codec_zstd_check_memory(bool allocated)
{
	if (!allocated)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"),
				errdetail("Failed while allocating a zstd context."));
}

static size_t
codec_zstd_compress(const char *src, size_t len, char *dst)
{
	TempCompressProcess *process = &tempcompress_process;
	size_t		result;

	if (process->zstd_compressor == NULL)
		process->zstd_compressor = ZSTD_createCCtx();
	codec_zstd_check_memory(process->zstd_compressor != NULL);

	/* The context's workspace is allocated only now. */
	result = ZSTD_compressCCtx(process->zstd_compressor,
							   dst, ZSTD_compressBound(len),
							   src, len, CODEC_ZSTD_LEVEL);
	codec_zstd_check_memory(ZSTD_getErrorCode(result) != ZSTD_error_memory_allocation);
	if (ZSTD_isError(result))
		elog(ERROR, "zstd compression failed: %s", ZSTD_getErrorName(result));

	return result;
}

static ssize_t
codec_zstd_decompress(const char *src, size_t len, char *dst, size_t capacity)
{
	TempCompressProcess *process = &tempcompress_process;
	size_t		result;

	if (process->zstd_decompressor == NULL)
		process->zstd_decompressor = ZSTD_createDCtx();
	codec_zstd_check_memory(process->zstd_decompressor != NULL);

	result = ZSTD_decompressDCtx(process->zstd_decompressor, dst, capacity, src, len);

	return ZSTD_isError(result) ? -1 : (ssize_t) result;
}

#else
#define codec_zstd_compress		NULL
#define codec_zstd_decompress	NULL
#endif							/* USE_ZSTD */

static const TempCompressCodec codecs[NUM_TEMP_METHODS] = {
	[TEMP_COMPRESSION_NONE] = {"none", NULL, NULL},
	[TEMP_COMPRESSION_LZ4] = {"lz4", codec_lz4_compress, codec_lz4_decompress},
	[TEMP_COMPRESSION_ZSTD] = {"zstd", codec_zstd_compress, codec_zstd_decompress},
};

/*
 * Does this build have a codec for the method?
 */
bool
tempcompress_method_supported(TempCompression method)
{
	return method < NUM_TEMP_METHODS && codecs[method].compress != NULL;
}

/*
 * Return the name of a method that a frame can have.
 */
const char *
tempcompress_method_name(TempCompression method)
{
	Assert(method < NUM_TEMP_METHODS);

	return codecs[method].name;
}

/*
 * Compress "len" bytes, and return the length of the result.  That can exceed
 * "len" by up to len / 128 + 64.
 */
size_t
tempcompress_codec_compress(TempCompression method, const char *src, size_t len,
							char *dst)
{
	if (!tempcompress_method_supported(method))
		elog(ERROR, "unsupported compression method: %d", (int) method);

	return codecs[method].compress(src, len, dst);
}

/*
 * Returns the decompressed length, or -1 if the input is invalid or expands
 * to more than "capacity" bytes.  This is safe on any input.
 */
ssize_t
tempcompress_codec_decompress(TempCompression method, const char *src, size_t len,
							  char *dst, size_t capacity)
{
	if (!tempcompress_method_supported(method))
		return -1;

	return codecs[method].decompress(src, len, dst, capacity);
}
