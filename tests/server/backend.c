/*
 * As much of the backend as the frame code and its tests need in order to run
 * outside a server.  Memory comes from malloc(), so that sanitizers see every
 * allocation, and any error is fatal.
 */

#include "postgres.h"

#include "miscadmin.h"
#include "storage/tempcompress_planes.h"

volatile sig_atomic_t InterruptPending;

void *
palloc(Size size)
{
	void	   *pointer = malloc(size);

	if (pointer == NULL)
		abort();
	return pointer;
}

void *
palloc0(Size size)
{
	return memset(palloc(size), 0, size);
}

void
pfree(void *pointer)
{
	free(pointer);
}

/*
 * The real workspaces never shrink, which would hide an overrun from
 * AddressSanitizer.
 */
void *
tempcompress_scratch(TempCompressScratch *scratch, size_t size)
{
	if (scratch->data == NULL || size != scratch->size)
	{
		free(scratch->data);
		scratch->data = palloc(size);
		scratch->size = size;
	}
	return scratch->data;
}

void
ProcessInterrupts(void)
{
	abort();
}

void
ExceptionalCondition(const char *conditionName, const char *fileName, int lineNumber)
{
	fprintf(stderr, "%s:%d: failed: %s\n", fileName, lineNumber, conditionName);
	abort();
}

bool
errstart(int elevel, const char *domain)
{
	return true;
}

bool
errstart_cold(int elevel, const char *domain)
{
	return true;
}

int
errmsg_internal(const char *fmt,...)
{
	va_list		args;

	va_start(args, fmt);
	vfprintf(stderr, fmt, args);
	va_end(args);
	return fprintf(stderr, "\n");
}

int
errmsg(const char *fmt,...)
{
	return errmsg_internal("%s", fmt);
}

int
errdetail(const char *fmt,...)
{
	return errmsg_internal("%s", fmt);
}

int
errcode(int sqlerrcode)
{
	return 0;
}

void
errfinish(const char *filename, int lineno, const char *funcname)
{
	ExceptionalCondition(funcname, filename, lineno);
}
