/*-------------------------------------------------------------------------
 *
 * test_tempfile.h
 *	  Helpers for the tests of temporary file compression.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/test/modules/test_tempfile/test_tempfile.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEST_TEMPFILE_H
#define TEST_TEMPFILE_H

#include "common/pg_prng.h"
#include "fmgr.h"
#include "storage/sharedfileset.h"
#include "storage/tempcompress.h"

/* MAX_PHYSICAL_FILESIZE in buffile.c */
#define SEGMENT_SIZE	INT64CONST(0x40000000)

#define EXPECT(condition) \
	do { \
		if (!(condition)) \
			elog(ERROR, "%s:%d: expected %s", __FILE__, __LINE__, #condition); \
	} while (0)

extern size_t random_length(pg_prng_state *prng, size_t max);
extern void random_noise(pg_prng_state *prng, char *data, size_t len);
extern void random_data(pg_prng_state *prng, char *data, size_t len);
extern void random_rows(pg_prng_state *prng, char *data, size_t len,
						int lead, int row_len, int spread);
extern TempCompressCounts total_counts(void);
extern MemoryContext use_up_budget(void);
extern SharedFileSet *create_fileset(dsm_segment **segment);

extern PGDLLEXPORT Datum fault_attach(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum fault_detach(PG_FUNCTION_ARGS);

extern bool taking_back;
extern void maybe_take_back(void);

#endif							/* TEST_TEMPFILE_H */
