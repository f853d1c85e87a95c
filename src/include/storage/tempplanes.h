/*-------------------------------------------------------------------------
 *
 * tempplanes.h
 *	  Byte planes, a form of rows that is quick to compress.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempplanes.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPPLANES_H
#define TEMPPLANES_H

/* Limits on the number of leading bytes of each row that go into planes */
#define TEMPPLANES_MIN_WIDTH	12
#define TEMPPLANES_MAX_WIDTH	256

/* The most widths that tempplanes_suggest_widths() returns */
#define TEMPPLANES_MAX_SUGGESTIONS	4

/* Packed planes must be followed by this many addressable bytes. */
#define TEMPPLANES_SLACK		8

/* The most space, slack included, that the planes of "len" bytes take. */
#define TEMPPLANES_BOUND(len)	((len) + TEMPPLANES_MAX_WIDTH + 64)

/* The rows that were found in some data. */
typedef struct PlaneRows
{
	int			count;
	int			lead;			/* bytes before each row's length word */
	int			max_width;		/* the most that every row can supply */

	/* Offsets of the rows, and of the end of the last.  In static storage. */
	uint32	   *starts;
} PlaneRows;

/* in tempplanes.c */
extern bool tempplanes_find_rows(const char *data, size_t len, PlaneRows *rows);
extern int	tempplanes_suggest_widths(const char *data, const PlaneRows *rows,
									  int *widths);
extern size_t tempplanes_split(const char *data, size_t len,
							   const PlaneRows *rows, int width,
							   char *planes, char *rest, size_t *rest_len);
extern ssize_t tempplanes_join(const char *planes, size_t planes_len,
							   const char *rest, size_t rest_len,
							   char *data, size_t capacity);

/* in tempplanes_pack.c */
extern uint8 *tempplanes_pack(uint8 *plane, int count, uint8 *out);
extern const uint8 *tempplanes_unpack(const uint8 *in, const uint8 *end,
									  uint8 *plane, int count);

#endif							/* TEMPPLANES_H */
