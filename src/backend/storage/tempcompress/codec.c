/*-------------------------------------------------------------------------
 *
 * codec.c
 *	  The compression libraries.
 *
 * A query can have thousands of files open, so the libraries' contexts belong to
 * the process.  They are never freed, so need no cleanup after an error.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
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
#include "storage/tempcompress_planes.h"
#include "utils/memutils.h"

#ifdef USE_ZSTD
/* The data is read about once, and higher levels find little more in a frame. */
#define CODEC_ZSTD_LEVEL	1

static ZSTD_CCtx *zstd_compressor = NULL;
static ZSTD_DCtx *zstd_decompressor = NULL;

static void
codec_zstd_check_memory(bool allocated)
{
	if (!allocated)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"),
				errdetail("Failed while allocating a zstd context."));
}
#endif

/*
 * Does this build have a codec for the method?
 */
bool
tempcompress_method_supported(TempCompression method)
{
#ifdef USE_LZ4
	if (method == TEMP_COMPRESSION_LZ4)
		return true;
#endif
#ifdef USE_ZSTD
	if (method == TEMP_COMPRESSION_ZSTD)
		return true;
#endif
	return false;
}

/*
 * Return the name of a method that a frame can have.
 */
const char *
tempcompress_method_name(TempCompression method)
{
	static const char *const names[NUM_TEMP_METHODS] = {"none", "lz4", "zstd"};

	return names[method];
}

/*
 * Return the compressed length, which can exceed "len" by len / 128 + 64.
 */
size_t
tempcompress_codec_compress(TempCompression method, const char *src, size_t len,
							char *dst)
{
#ifdef USE_LZ4
	if (method == TEMP_COMPRESSION_LZ4)
	{
		int			result = LZ4_compress_default(src, dst, len, LZ4_COMPRESSBOUND(len));

		if (result <= 0)
			elog(ERROR, "lz4 compression failed");
		return result;
	}
#endif
#ifdef USE_ZSTD
	if (method == TEMP_COMPRESSION_ZSTD)
	{
		size_t		result;

		if (zstd_compressor == NULL)
			zstd_compressor = ZSTD_createCCtx();
		codec_zstd_check_memory(zstd_compressor != NULL);

		result = ZSTD_compressCCtx(zstd_compressor, dst, ZSTD_compressBound(len),
								   src, len, CODEC_ZSTD_LEVEL);
		codec_zstd_check_memory(ZSTD_getErrorCode(result) != ZSTD_error_memory_allocation);
		if (ZSTD_isError(result))
			elog(ERROR, "zstd compression failed: %s", ZSTD_getErrorName(result));
		return result;
	}
#endif
	elog(ERROR, "unsupported compression method: %d", (int) method);
	return 0;					/* keep compiler quiet */
}

/*
 * Return the decompressed length, or -1 if the input is invalid or expands to
 * more than "capacity" bytes.  This is safe on any input.
 */
ssize_t
tempcompress_codec_decompress(TempCompression method, const char *src, size_t len,
							  char *dst, size_t capacity)
{
#ifdef USE_LZ4
	if (method == TEMP_COMPRESSION_LZ4)
	{
		int			result = LZ4_decompress_safe(src, dst, len, capacity);

		return result < 0 ? -1 : result;
	}
#endif
#ifdef USE_ZSTD
	if (method == TEMP_COMPRESSION_ZSTD)
	{
		size_t		result;

		if (zstd_decompressor == NULL)
			zstd_decompressor = ZSTD_createDCtx();
		codec_zstd_check_memory(zstd_decompressor != NULL);

		result = ZSTD_decompressDCtx(zstd_decompressor, dst, capacity, src, len);
		return ZSTD_isError(result) ? -1 : (ssize_t) result;
	}
#endif
	return -1;
}

/*
 * Return at least "size" bytes of a workspace.  What it held may be lost.
 */
void *
tempcompress_scratch(TempCompressScratch *scratch, size_t size)
{
	if (size > scratch->size)
	{
		/* Round up, to avoid growing in many small steps. */
		void	   *larger = MemoryContextAlloc(TopMemoryContext, TYPEALIGN(4096, size));

		if (scratch->data != NULL)
			pfree(scratch->data);
		scratch->data = larger;
		scratch->size = TYPEALIGN(4096, size);
	}

	return scratch->data;
}
