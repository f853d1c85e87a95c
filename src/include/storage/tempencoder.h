/*-------------------------------------------------------------------------
 *
 * tempencoder.h
 *	  Choosing how to encode the frames of a file or tape.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/storage/tempencoder.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEMPENCODER_H
#define TEMPENCODER_H

#include "storage/tempframe.h"
#include "storage/temppolicy.h"

/* How to encode with one method, and when to think again. */
typedef struct TempEncoderRecipe
{
	int16		width;			/* number of byte planes, or 0 for none */
	bool		compress_planes;	/* pass them through the codec too? */
	int16		frames_left;	/* until the next search */
	float		found_ratio;	/* stored / raw size, when last searched */
	float		recent_ratio;	/* moving average since then */
} TempEncoderRecipe;

/* The state of one file or tape.  It owns no other memory. */
typedef struct TempEncoder
{
	TempCompression setting;	/* what we were asked for */
	TempCompression method;		/* what we are using; never AUTO */
	int			row_len;		/* mean in the first frame, or -1 before it */
	int16		first_string;	/* where one began in those rows, or 0 */
	int16		skip;			/* frames to store without trying */
	int16		backoff;		/* what to set skip to next time */
	TempEncoderRecipe recipes[NUM_TEMP_METHODS];
	TempMethodYield yields[NUM_TEMP_METHODS];	/* used only for AUTO */
} TempEncoder;

extern void tempencoder_init(TempEncoder *encoder, TempCompression setting);
extern void tempencoder_forget(void);
extern const char *tempencoder_encode(TempEncoder *encoder, TempFrameId id,
									  const char *data, size_t len,
									  size_t *stored_len);

#endif							/* TEMPENCODER_H */
