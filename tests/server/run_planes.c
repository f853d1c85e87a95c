/*
 * The series' test of byte planes as a program, to be run under an emulator.
 */

#include "postgres.h"

#include "fmgr.h"
#include "port/simd.h"

#ifdef USE_NO_SIMD
#error "this would only compare the portable code with itself"
#endif

extern Datum test_planes(PG_FUNCTION_ARGS);

int
main(void)
{
	LOCAL_FCINFO(fcinfo, 1);

	for (int seed = 1; seed <= 3; seed++)
	{
		fcinfo->args[0].value = Int64GetDatum(seed);
		test_planes(fcinfo);
		printf("seed %d passed\n", seed);
	}

	return 0;
}
