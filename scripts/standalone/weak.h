/* Included first in every file, so that fuzz_frames.c can replace this function. */
#pragma weak tempframe_space
