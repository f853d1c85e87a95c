/*-------------------------------------------------------------------------
 *
 * applyspool.h
 *	  Compression of the files in which apply workers keep streamed transactions.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * src/include/replication/applyspool.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef APPLYSPOOL_H
#define APPLYSPOOL_H

#include "storage/buffile_compress.h"

extern void ApplySpoolCreate(TransactionId xid);
extern void ApplySpoolForget(TransactionId xid);
extern TempCompressStream ApplySpoolExport(TransactionId xid);
extern void ApplySpoolImport(TransactionId xid, TempCompressStream stream);

extern void ApplySpoolBeginRead(TransactionId xid, BufFile *file);
extern void ApplySpoolBeginWrite(TransactionId xid, BufFile *file);
extern void ApplySpoolTruncate(BufFile *file, int fileno, int64 offset);
extern void ApplySpoolEndWrite(BufFile *file);

#endif							/* APPLYSPOOL_H */
