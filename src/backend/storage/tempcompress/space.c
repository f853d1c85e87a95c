/*-------------------------------------------------------------------------
 *
 * space.c
 *	  Keeping temp_file_compression = auto from filling a disk.
 *
 * A file's "excess" is what it stores beyond what the best codec would have.  If
 * the excess of the whole server is at most a sixth of a file system's "room",
 * its free space plus our files, then what the best codec fits into some space
 * fits into 1.2 times that.  We keep to this by choosing how to store each frame,
 * so nothing is asked of a process once it has written.
 *
 * Bytes are charged to an account, which is found by the path of their file and
 * closed where that is deleted.  A file that its writer deletes has an account in
 * that process.  Others share one for their directory, in shared memory.
 *
 * Copyright (c) 2026, PostgreSQL Global Development Group
 *
 * IDENTIFICATION
 *	  src/backend/storage/tempcompress/space.c
 *
 *-------------------------------------------------------------------------
 */

#include "postgres.h"

#include <sys/stat.h>
#ifndef WIN32
#include <sys/statvfs.h>
#endif

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "storage/tempcompress_auto.h"
#include "utils/hsearch.h"

/* Frames may be raw until the files have this share of the room. */
#define RAW_SHARE		(1.0 / 8)

/* They may use the fast codec until the excess has this: a sixth, and a margin. */
#define EXCESS_SHARE	0.15

/* Below this share, it is not worth a trial to be charged less. */
#define TRIAL_SHARE		(1.0 / 64)

/* The mean distance between trials.  Among raw frames it is that share, if less. */
#define MIN_TRIAL_BYTES		(512 * 1024)
#define MAX_TRIAL_BYTES		(4 * 1024 * 1024)

/* We ask for the free space when a file is new, and after this many bytes. */
#define LOOK_BYTES		(16 * 1024 * 1024)

/* A directory's account is in one of this many consecutive slots. */
#define ACCOUNT_SLOTS	32

/* What a spill knows of its excess */
struct TempCompressSpace
{
	bool		shared;			/* may its files outlast this process? */
	bool		recycles;		/* does it write where other data has been? */
	int64		deferred;		/* if so, excess that awaits a file's growth */
	int64		unlooked;		/* bytes since we asked for the free space */
	bool		was_short;		/* have we logged a lack of it? */
	int64		size;			/* all that it has been charged for */
	TempCompressAccount *account;	/* while a frame is being made, or NULL */

	double		last_ratio;		/* stored size / raw size, at the last trial */
	double		ratio;			/* the lesser of that and the one before */
	int64		credit;			/* what the frames between them would take */
	int64		untried;		/* bytes of data since */
	double		jitter;			/* keeps trials out of step with the data */
};

typedef struct TempCompressPrivateAccount
{
	uint64		name;			/* hash key */
	char		space[sizeof(TempCompressAccount) + sizeof(uint64)];
} TempCompressPrivateAccount;

/* Atomics can need more alignment than a hash table gives. */
#define PRIVATE_ACCOUNT(entry)	((TempCompressAccount *) TYPEALIGN(sizeof(uint64), (entry)->space))

static HTAB *private_accounts = NULL;

TempCompressSpace *
tempcompress_space_create(MemoryContext context)
{
	return MemoryContextAllocZero(context, sizeof(TempCompressSpace));
}

/*
 * Announce that another process may be the one to delete a new spill's files.
 * The directory that has them must then be released as a whole.
 */
void
tempcompress_space_set_shared(TempCompressSpill *spill)
{
	if (spill->space != NULL)
		spill->space->shared = true;
}

/*
 * Announce that a spill's frames may from now on go where others have been.
 */
void
tempcompress_space_set_recycling(TempCompressSpill *spill)
{
	if (spill->space != NULL)
		spill->space->recycles = true;
}

/* Accounts are named by a hash of the path, which is never 0. */
static uint64
account_name(const char *path, bool of_directory)
{
	size_t		len = of_directory ? (size_t) (last_dir_separator(path) - path) : strlen(path);

	return hash_bytes_extended((const unsigned char *) path, len, 0) | 1;
}

static TempCompressAccount *
account_find_private(const char *path, bool create)
{
	HASHCTL		ctl = {.keysize = sizeof(uint64),.entrysize = sizeof(TempCompressPrivateAccount)};
	uint64		name = account_name(path, false);
	TempCompressPrivateAccount *entry;
	bool		found;

	if (private_accounts == NULL)
		private_accounts = hash_create("temporary file space", 16, &ctl, HASH_ELEM | HASH_BLOBS);

	entry = hash_search(private_accounts, &name, create ? HASH_ENTER : HASH_FIND, &found);
	if (entry != NULL && !found)
	{
		pg_atomic_init_u64(&PRIVATE_ACCOUNT(entry)->disk, 0);
		pg_atomic_init_u64(&PRIVATE_ACCOUNT(entry)->stored, 0);
		pg_atomic_init_u64(&PRIVATE_ACCOUNT(entry)->excess, 0);
	}

	return entry ? PRIVATE_ACCOUNT(entry) : NULL;
}

/*
 * Return the slot of a directory's account, or -1.  Two processes that create it
 * at once can get one each, which does no harm.
 */
static int
account_find_shared(uint64 name, bool create)
{
	pg_atomic_uint64 *names = tempcompress_shared->names;
	int			first = name % (TEMPCOMPRESS_MAX_ACCOUNTS - ACCOUNT_SLOTS + 1);

	for (int i = first; i < first + ACCOUNT_SLOTS; i++)
	{
		if (pg_atomic_read_u64(&names[i]) == name)
			return i;
	}
	for (int i = first; create && i < first + ACCOUNT_SLOTS; i++)
	{
		uint64		old = 0;

		if (pg_atomic_compare_exchange_u64(&names[i], &old, name) || old == name)
			return i;
	}

	return -1;
}

/*
 * Return the number of the file system that has a file, counting from 1.
 * Returns 0 if there are too many.
 */
static int
disk_find(const char *path)
{
	char		directory[MAXPGPATH];
	struct stat st;

	strlcpy(directory, path, sizeof(directory));
	get_parent_directory(directory);
	if (stat(directory, &st) != 0)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not stat directory \"%s\": %m", directory));

	for (int i = 0; i < TEMPCOMPRESS_MAX_DISKS; i++)
	{
		uint64		id = (uint64) st.st_dev + 1;
		uint64		old = 0;

		if (pg_atomic_compare_exchange_u64(&tempcompress_shared->disks[i].id, &old, id) || old == id)
			return i + 1;
	}

	return 0;
}

/*
 * Return a file's account, or NULL if it has none or cannot have one.
 */
static TempCompressAccount *
account_find(const char *path, bool shared, bool create)
{
	TempCompressAccount *account;

	if (shared)
	{
		int			slot = account_find_shared(account_name(path, true), create);

		account = slot < 0 ? NULL : &tempcompress_shared->accounts[slot];
	}
	else
		account = account_find_private(path, create);

	if (account != NULL && create && pg_atomic_read_u64(&account->disk) == 0)
		pg_atomic_write_u64(&account->disk, disk_find(path));

	return account != NULL && pg_atomic_read_u64(&account->disk) > 0 ? account : NULL;
}

static TempCompressDisk *
account_disk(TempCompressAccount *account)
{
	return &tempcompress_shared->disks[pg_atomic_read_u64(&account->disk) - 1];
}

static void
account_add(TempCompressAccount *account, int64 stored, int64 excess)
{
	if (stored != 0)
	{
		pg_atomic_fetch_add_u64(&account->stored, stored);
		pg_atomic_fetch_add_u64(&account_disk(account)->stored, stored);
	}
	if (excess != 0)
	{
		pg_atomic_fetch_add_u64(&account->excess, excess);
		pg_atomic_fetch_add_u64(&account_disk(account)->excess, excess);
	}
}

static void
account_close(TempCompressAccount *account)
{
	account_add(account, -tempcompress_count(&account->stored), -tempcompress_count(&account->excess));
	pg_atomic_write_u64(&account->disk, 0);
}

/*
 * Bring the room of a file's disk up to date.
 *
 * Some file systems report their free space late, so the sum can count our files
 * twice.  Hence the room grows only as far as the free space alone.
 */
static void
disk_look(TempCompressDisk *disk, const char *path)
{
	char		directory[MAXPGPATH];
	int64		stored = tempcompress_count(&disk->stored);
	int64		available = PG_INT64_MAX / 2;
	int64		room;
#ifndef WIN32
	struct statvfs info;
#else
	ULARGE_INTEGER bytes;
#endif

	strlcpy(directory, path, sizeof(directory));
	get_parent_directory(directory);
#ifndef WIN32
	/* A file system without a limit has no blocks at all. */
	if (statvfs(directory, &info) == 0 && info.f_blocks > 0)
		available = (int64) info.f_bavail * info.f_frsize;
#else
	if (GetDiskFreeSpaceEx(directory, &bytes, NULL, NULL))
		available = bytes.QuadPart;
#endif

	room = available + Max(stored, tempcompress_count(&disk->stored));
	room = Min(room, tempcompress_count(&disk->room));
	pg_atomic_write_u64(&disk->room, Max(room, available));
}

/*
 * Return how hard a spill must try with a frame of "len" bytes that goes to the
 * given file.  The caller is to report the outcome to the next function.
 */
TempCompressLevel
tempcompress_space_require(TempCompressSpace *space, const char *path, size_t len)
{
	TempCompressDisk *disk;
	int64		stored;
	int64		room;
	double		distance;
	bool		is_full;
	bool		may_be_raw;

	/* What we cannot count must have no excess. */
	space->account = account_find(path, space->shared, true);
	if (space->account == NULL)
		return TEMPCOMPRESS_BEST;

	disk = account_disk(space->account);
	space->unlooked += len;
	if (space->unlooked > LOOK_BYTES || tempcompress_count(&space->account->stored) == 0)
	{
		disk_look(disk, path);
		space->unlooked = 0;
	}
	room = tempcompress_count(&disk->room);
	stored = tempcompress_count(&disk->stored) + len;
	is_full = tempcompress_count(&disk->excess) + (int64) len > room * EXCESS_SHARE;
	may_be_raw = !is_full && stored <= room * RAW_SHARE;

	if (!may_be_raw && !space->was_short)
		elog(DEBUG1, "temporary files are short of room, reason: disk");
	if (!may_be_raw)
		tempcompress_usage_reason(TEMPCOMPRESS_REASON_ROOM);
	space->was_short |= !may_be_raw;

	if (is_full)
		return TEMPCOMPRESS_BEST;

	distance = may_be_raw ? Min(room * TRIAL_SHARE, MAX_TRIAL_BYTES) : 0;
	if (stored > room * TRIAL_SHARE && space->untried > Max(distance, MIN_TRIAL_BYTES) * (1 + space->jitter))
		return TEMPCOMPRESS_BEST;

	return may_be_raw ? TEMPCOMPRESS_ANY : TEMPCOMPRESS_FAST;
}

/*
 * Charge for the excess of a frame.
 *
 * We know that only from "trials": frames that do get the best codec.  To assume
 * that the next frames will be like the last trial would fail on data that
 * changes.  So frames are charged in full, less a credit for the previous ones,
 * which by now have a trial on either side.
 */
void
tempcompress_space_note_frame(TempCompressSpace *space, TempCompressLevel level,
							  size_t len, size_t stored_len)
{
	int64		discount;

	if (level == TEMPCOMPRESS_BEST)
	{
		double		ratio = (double) stored_len / len;

		space->ratio = Min(ratio, space->last_ratio);
		space->last_ratio = ratio;
		space->credit += space->ratio * space->untried;
		space->credit = Min(space->credit, space->ratio * 2 * MAX_TRIAL_BYTES);
		space->untried = 0;
		space->jitter = pg_prng_double(&pg_global_prng_state) / 2 - 0.25;
		return;
	}

	discount = Min(space->credit, Min(space->ratio * len, stored_len));
	space->credit -= discount;
	space->untried += len;
	if (space->recycles)
		space->deferred += stored_len - discount;
	else
		account_add(space->account, 0, stored_len - discount);
}

/*
 * Return the disk on which tempcompress_space_require() has just allowed excess.
 * Set *size to what the spill has stored.
 */
TempCompressDisk *
tempcompress_space_disk(TempCompressSpace *space, int64 *size)
{
	*size = space->size;

	return account_disk(space->account);
}

/*
 * Report that one of a spill's files has become larger.  Returns whether that
 * was charged.
 *
 * The space of a file is the most that it has held.  So if its blocks are used
 * again and again, excess counts only as far as it makes the file grow.
 */
bool
tempcompress_space_grow(TempCompressSpill *spill, const char *path, int64 bytes)
{
	TempCompressSpace *space = spill->space;
	TempCompressAccount *account = space ? account_find(path, space->shared, true) : NULL;
	int64		excess;

	if (account == NULL)
		return false;

	excess = Min(space->deferred, bytes);
	space->deferred -= excess;
	account_add(account, bytes, excess);
	space->size += bytes;

	return true;
}

/*
 * Undo some of that.  All of the excess may be in what remains.
 */
void
tempcompress_space_shrink(const char *path, int64 bytes)
{
	TempCompressAccount *account = private_accounts ? account_find(path, false, false) : NULL;

	if (account != NULL || (account = account_find(path, true, false)) != NULL)
	{
		int64		left = tempcompress_count(&account->stored) - bytes;

		account_add(account, -bytes, Min(left - tempcompress_count(&account->excess), 0));
	}
}

/*
 * Report that a temporary file has been deleted.  This raises no error.
 */
void
tempcompress_space_release_file(const char *path)
{
	uint64		name;
	TempCompressPrivateAccount *entry;

	if (private_accounts == NULL)
		return;

	name = account_name(path, false);
	if ((entry = hash_search(private_accounts, &name, HASH_REMOVE, NULL)) != NULL)
		account_close(PRIVATE_ACCOUNT(entry));
}

/*
 * Likewise for all those in a directory.
 */
void
tempcompress_space_release_directory(const char *path)
{
	uint64		name = account_name(path, false);
	int			slot;

	while ((slot = account_find_shared(name, false)) >= 0)
	{
		account_close(&tempcompress_shared->accounts[slot]);
		pg_write_barrier();
		pg_atomic_write_u64(&tempcompress_shared->names[slot], 0);
	}
}
