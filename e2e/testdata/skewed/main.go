// Skewed is the scheduler with a wall clock that is off by SKEW_SECONDS. Go reads the clock
// without the C library, so nothing can be preloaded to do that: this replaces the function that
// the runtime has found in Linux's vDSO.
package main

/*
#include <stdlib.h>
#include <time.h>

static long skew;

static int skewedTime(clockid_t clock, struct timespec *now) {
	int result = clock_gettime(clock, now);
	if (clock == CLOCK_REALTIME) now->tv_sec += skew;
	return result;
}

static void *skewedClock(void) {
	skew = atol(getenv("SKEW_SECONDS"));
	return skewedTime;
}
*/
import "C"

import (
	_ "unsafe"

	"github.com/volley/volley"
)

//go:linkname readClock runtime.vdsoClockgettimeSym
var readClock uintptr

func main() {
	readClock = uintptr(C.skewedClock())
	volley.Main(volley.RunScheduler)
}
