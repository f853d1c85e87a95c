/*-------------------------------------------------------------------------
 *
 * tempcodec.c
 *	  Compression methods for temporary files.
 *
 * This is the only temporary-file code that knows which compression libraries
 * the server was built with.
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
 *	  src/backend/storage/file/tempcodec.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#ifdef USE_LZ4
#include <lz4.h>
#endif
#ifdef USE_ZSTD
#include <zstd.h>
#endif

#include "storage/tempcodec.h"

/* GUC parameter */
int			temp_file_compression = TEMP_COMPRESSION_NONE;

#ifdef USE_LZ4

static size_t
tempcodec_lz4_bound(size_t len)
{
	return LZ4_COMPRESSBOUND(len);
}

static size_t
tempcodec_lz4_compress(const char *src, size_t len, char *dst)
{
	int			result;

	result = LZ4_compress_default(src, dst, len, tempcodec_lz4_bound(len));
	if (result <= 0)
		elog(ERROR, "lz4 compression failed");

	return result;
}

static ssize_t
tempcodec_lz4_decompress(const char *src, size_t len,
						 char *dst, size_t capacity)
{
	int			result = LZ4_decompress_safe(src, dst, len, capacity);

	return result < 0 ? -1 : result;
}

static const TempCodec tempcodec_lz4 = {
	.bound = tempcodec_lz4_bound,
	.compress = tempcodec_lz4_compress,
	.decompress = tempcodec_lz4_decompress,
};

#endif							/* USE_LZ4 */

#ifdef USE_ZSTD

/*
 * Temporary data is written once and usually read once, so only fast levels
 * can pay for themselves.  On inputs as short as a frame, higher levels find
 * little more to remove anyway.
 */
#define TEMPCODEC_ZSTD_LEVEL	1

static void
tempcodec_zstd_check_context(const void *context)
{
	if (context == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of memory"),
				errdetail("Failed while creating a zstd context."));
}

static size_t
tempcodec_zstd_compress(const char *src, size_t len, char *dst)
{
	static ZSTD_CCtx *context = NULL;
	size_t		result;

	if (context == NULL)
		context = ZSTD_createCCtx();
	tempcodec_zstd_check_context(context);

	result = ZSTD_compressCCtx(context, dst, ZSTD_compressBound(len),
							   src, len, TEMPCODEC_ZSTD_LEVEL);
	if (ZSTD_isError(result))
		elog(ERROR, "zstd compression failed: %s", ZSTD_getErrorName(result));

	return result;
}

static ssize_t
tempcodec_zstd_decompress(const char *src, size_t len,
						  char *dst, size_t capacity)
{
	static ZSTD_DCtx *context = NULL;
	size_t		result;

	if (context == NULL)
		context = ZSTD_createDCtx();
	tempcodec_zstd_check_context(context);

	result = ZSTD_decompressDCtx(context, dst, capacity, src, len);

	return ZSTD_isError(result) ? -1 : (ssize_t) result;
}

static const TempCodec tempcodec_zstd = {
	.bound = ZSTD_compressBound,
	.compress = tempcodec_zstd_compress,
	.decompress = tempcodec_zstd_decompress,
};

#endif							/* USE_ZSTD */

/*
 * Return the codec for a method, or NULL if this build has none.
 */
const TempCodec *
tempcodec_lookup(TempCompression method)
{
	switch (method)
	{
#ifdef USE_LZ4
		case TEMP_COMPRESSION_LZ4:
			return &tempcodec_lz4;
#endif
#ifdef USE_ZSTD
		case TEMP_COMPRESSION_ZSTD:
			return &tempcodec_zstd;
#endif
		default:
			return NULL;
	}
}

/*
 * Return the name of a method that a frame can have.
 */
const char *
tempcodec_name(TempCompression method)
{
	static const char *const names[NUM_TEMP_METHODS] = {
		[TEMP_COMPRESSION_NONE] = "none",
		[TEMP_COMPRESSION_LZ4] = "lz4",
		[TEMP_COMPRESSION_ZSTD] = "zstd",
	};

	Assert(method < NUM_TEMP_METHODS);

	return names[method];
}
