/* Included first in every file, so that fuzz_frames.c can replace this function. */
#include "postgres.h"

#include "storage/tempframe.h"

#pragma weak tempframe_space
