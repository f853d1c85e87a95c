/*-------------------------------------------------------------------------
 *
 * reorder_spill.h
 *	  Compressed files for the changes that reorderbuffer.c spills.
 *
 * Portions Copyright (c) 1996-2026, PostgreSQL Global Development Group
 * Portions Copyright (c) 1994, Regents of the University of California
 *
 * src/include/replication/reorder_spill.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef REORDER_SPILL_H
#define REORDER_SPILL_H

/* The spilled changes of one transaction or subtransaction */
typedef struct ReorderSpill ReorderSpill;

extern ReorderSpill *ReorderSpillCreate(MemoryContext parent, TransactionId xid);
extern void ReorderSpillBeginWrite(ReorderSpill *file, Size expected);
extern void ReorderSpillWrite(ReorderSpill *file, const void *ptr, size_t size);
extern void ReorderSpillEndWrite(ReorderSpill *file);
extern bool ReorderSpillHasMore(ReorderSpill *file);
extern void ReorderSpillRead(ReorderSpill *file, void *ptr, size_t size);
extern void ReorderSpillDelete(ReorderSpill *file);

#endif							/* REORDER_SPILL_H */
