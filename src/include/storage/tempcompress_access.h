/*-------------------------------------------------------------------------
 *
 * tempcompress_access.h
 *	  Whose rows may be compressed.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/storage/tempcompress_access.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_ACCESS_H
#define TEMPCOMPRESS_ACCESS_H

#include "nodes/execnodes.h"
#include "storage/tempcompress.h"

/* Is there any need for a verdict?  A spill can outlast the setting. */
#define tempcompress_in_use() \
	(temp_file_compression != TEMP_COMPRESSION_NONE || tempcompress_open_spills > 0)

extern bool tempcompress_access_allowed(void);
extern void tempcompress_access_reset(void);
extern void tempcompress_access_check(List *relations, TupleDesc desc, bool known);
extern void tempcompress_access_start(EState *estate);
extern void tempcompress_access_run(EState *estate);
extern void tempcompress_access_pause(EState *estate);

#endif							/* TEMPCOMPRESS_ACCESS_H */
