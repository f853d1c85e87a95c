/*-------------------------------------------------------------------------
 *
 * access.c
 *	  Whose rows may be compressed.
 *
 * The size of compressed rows tells of their contents.  Anyone can learn it, if
 * only from when temp_file_limit is met, and so test a guess at a value that is
 * spilled beside their own.  Therefore a role that lacks the privilege on
 * temp_file_compression gets a codec only for what it could read by itself.
 *
 * We do not follow rows around.  There is one verdict for all that a client's
 * statement does, and it turns for good when any part of that comes near hidden
 * data.  Writers ask for it before each frame, as they may hold locks and cannot
 * look at catalogs.  Without a verdict, the answer is no.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/access.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include "access/parallel.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/tempcompress_access.h"
#include "storage/tempcompress_auto.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/typcache.h"

typedef enum TempCompressVerdict
{
	VERDICT_NONE,
	VERDICT_READABLE,			/* the role could read all of it */
	VERDICT_HIDDEN,				/* perhaps it could not */
	VERDICT_PRIVILEGED,			/* likewise, but it has the privilege */
} TempCompressVerdict;

/* Rows pass between a leader and its workers, so they all use the leader's. */
static pg_atomic_uint64 *verdict = NULL;

static TempCompressVerdict
access_verdict(void)
{
	if (verdict == NULL)
	{
		verdict = &tempcompress_shared->verdicts[IsParallelWorker() ? ParallelLeaderProcNumber : MyProcNumber];
		if (!IsParallelWorker())
			pg_atomic_write_u64(verdict, VERDICT_NONE);
	}

	return pg_atomic_read_u64(verdict);
}

/*
 * May a codec see what is being spilled now?
 */
bool
tempcompress_access_allowed(void)
{
	TempCompressVerdict current = access_verdict();

	return current == VERDICT_READABLE || current == VERDICT_PRIVILEGED;
}

/*
 * Call this before each statement of a client.
 */
void
tempcompress_access_reset(void)
{
	if (verdict != NULL)
		pg_atomic_write_u64(verdict, VERDICT_NONE);
}

/*
 * Could rows have the bytes of dropped columns, which nobody may read?  Those of
 * the row itself are left behind unless it is used "whole".
 */
static bool
may_have_dropped_columns(TupleDesc desc, bool whole)
{
	check_stack_depth();

	for (int i = 0; i < desc->natts; i++)
	{
		Oid			type = TupleDescAttr(desc, i)->atttypid;
		Oid			inner;

		if ((whole && TupleDescAttr(desc, i)->attisdropped) || type == RECORDOID || type == RECORDARRAYOID)
			return true;

		while (type >= FirstNormalObjectId &&
			   ((inner = getBaseType(type)) != type ||
				OidIsValid(inner = get_element_type(type)) ||
				OidIsValid(inner = get_multirange_range(type)) ||
				OidIsValid(inner = get_range_subtype(type))))
			type = inner;

		if (type >= FirstNormalObjectId && type_is_rowtype(type))
		{
			TupleDesc	fields = lookup_rowtype_tupdesc(type, -1);
			bool		found = may_have_dropped_columns(fields, true);

			ReleaseTupleDesc(fields);
			if (found)
				return true;
		}
	}

	return false;
}

/*
 * Could a role read all that a query can get from one of its relations?  A plan
 * may carry columns that the query does not name, so all of them count.
 */
static bool
relation_is_readable(RTEPermissionInfo *info, Oid role)
{
	Relation	rel = try_relation_open(info->relid, IsParallelWorker() ? AccessShareLock : NoLock);
	bool		as_itself = (OidIsValid(info->checkAsUser) ? info->checkAsUser : GetUserId()) == role;
	bool		whole = (info->requiredPerms & (ACL_UPDATE | ACL_DELETE)) != 0 ||
		bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, info->selectedCols);
	bool		readable;

	/* A cursor does not keep its own session from dropping a view. */
	if (rel == NULL)
		return false;

	if (rel->rd_rel->relkind == RELKIND_VIEW)
		readable = true;		/* its relations have entries of their own */
	else if (rel->rd_rel->relkind == RELKIND_FOREIGN_TABLE && !as_itself)
		readable = false;		/* by another's user mapping */
	else if (rel->rd_rel->relrowsecurity && !(as_itself && (info->requiredPerms & ACL_SELECT)) &&
			 (whole || !as_itself) && check_enable_rls(info->relid, role, true) == RLS_ENABLED)
		readable = false;		/* not by the role's policies for SELECT */
	else
		readable = !may_have_dropped_columns(RelationGetDescr(rel), whole) &&
			(pg_class_aclcheck(info->relid, role, ACL_SELECT) == ACLCHECK_OK ||
			 pg_attribute_aclcheck_all(info->relid, role, ACL_SELECT, ACLMASK_ALL) == ACLCHECK_OK);
	relation_close(rel, NoLock);

	return readable;
}

/*
 * Take into account the current user, any "relations" (RTEPermissionInfos) that
 * are about to be used, any whole rows of a "desc", and data "known" to be hidden.
 */
void
tempcompress_access_check(List *relations, TupleDesc desc, bool known)
{
	Oid			role = GetOuterUserId();
	Oid			user = GetUserId();
	TempCompressVerdict before = access_verdict();
	bool		hidden = known || before > VERDICT_READABLE || superuser_arg(role);

	hidden = hidden || (user != role && (superuser_arg(user) || !has_privs_of_role(role, user)));
	hidden = hidden || (desc != NULL && may_have_dropped_columns(desc, true));
	foreach_node(RTEPermissionInfo, info, relations)
		hidden = hidden || !relation_is_readable(info, role);

	if (hidden)
		pg_atomic_write_u64(verdict,
							pg_parameter_aclcheck("temp_file_compression", role, ACL_SET) == ACLCHECK_OK ?
							VERDICT_PRIVILEGED : VERDICT_HIDDEN);
	else if (before == VERDICT_NONE)
		pg_atomic_write_u64(verdict, VERDICT_READABLE);
}

/*
 * A cursor outlasts the statement that opens it, and can keep hidden data in its
 * parameters and its nodes.  So an executor has a flag for as long as it has only
 * ever been used under VERDICT_READABLE.  Call this when it is set up.
 */
void
tempcompress_access_start(EState *estate)
{
	tempcompress_access_check(NIL, NULL, false);
	estate->es_top_eflags |= EXEC_FLAG_ALL_READABLE;
	tempcompress_access_pause(estate);
}

/*
 * Call this before it runs.
 */
void
tempcompress_access_run(EState *estate)
{
	bool		hidden = !(estate->es_top_eflags & EXEC_FLAG_ALL_READABLE);
	bool		indirect = estate->es_opened_result_relations != NIL || estate->es_plannedstmt->rowMarks != NIL;

	/*
	 * Child tables have no entries, and mostly give only their parent's
	 * columns.  But foreign ones can be fetched whole or as a view's owner,
	 * and triggers get whole rows.
	 */
	foreach_node(RTEPermissionInfo, info, estate->es_rteperminfos)
		indirect |= OidIsValid(info->checkAsUser) && info->checkAsUser != GetOuterUserId();
	foreach_node(RangeTblEntry, rte, indirect ? estate->es_range_table : NIL)
		hidden |= rte->relkind == RELKIND_FOREIGN_TABLE && rte->perminfoindex == 0;
	foreach_ptr(ResultRelInfo, target, estate->es_opened_result_relations)
	{
		Relation	rel = target->ri_RelationDesc;

		if (target->ri_RootResultRelInfo != NULL && target->ri_TrigDesc != NULL)
			hidden |= may_have_dropped_columns(RelationGetDescr(rel), true) ||
				(!rel->rd_rel->relispartition &&
				 pg_class_aclcheck(RelationGetRelid(rel), GetOuterUserId(), ACL_SELECT) != ACLCHECK_OK);
	}

	tempcompress_access_check(estate->es_rteperminfos, NULL, hidden);
}

/*
 * Call this afterwards.
 */
void
tempcompress_access_pause(EState *estate)
{
	if (access_verdict() != VERDICT_READABLE)
		estate->es_top_eflags &= ~EXEC_FLAG_ALL_READABLE;
}
