/*-------------------------------------------------------------------------
 *
 * applyspool.h
 *	  The files in which apply workers keep streamed transactions.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/replication/applyspool.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef APPLYSPOOL_H
#define APPLYSPOOL_H

#include "storage/buffile.h"

extern BufFile *ApplySpoolCreate(FileSet *fileset, const char *name);
extern BufFile *ApplySpoolOpen(FileSet *fileset, const char *name, int mode);
extern void ApplySpoolClose(BufFile *file);
extern void ApplySpoolExport(const char *name);
extern void ApplySpoolDelete(FileSet *fileset, const char *name);

#endif							/* APPLYSPOOL_H */
