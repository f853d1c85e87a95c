/* Included before every file, so that backend.c's version takes the place of the server's. */
#include <stddef.h>

struct TempCompressScratch;
extern void *tempcompress_scratch(struct TempCompressScratch *scratch, size_t size) __attribute__((weak));
