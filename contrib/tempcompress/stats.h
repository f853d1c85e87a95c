/*-------------------------------------------------------------------------
 *
 * stats.h
 *	  The server's statistics.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * contrib/tempcompress/stats.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPCOMPRESS_STATS_H
#define TEMPCOMPRESS_STATS_H

#include "utils/pgstat_internal.h"

/* stats.c */
extern bool in_trial;			/* whose spills are not counted */

extern PgStat_Kind register_stats(const PgStat_KindInfo *info);
extern void check_preloaded(void);

/* statements.c */
extern void statements_init(void);
extern void statements_reset(TimestampTz now);
extern void statements_record(int64 peak);

#endif							/* TEMPCOMPRESS_STATS_H */
