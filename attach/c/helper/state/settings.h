/* What the profiler has asked for, and the constants that pace the sampling. */
#pragma once
#include "walk/base.h"

#define COOL_AFTER SECOND /* a thread that has not run for this long stops being hot */
#define ALWAYS_HOT 8 /* in a process with at most this many threads, all stay hot */
#define FEW_TARGETS 4 /* with more targets than this, work on idle ones is put off */
#define SCAN_PAUSE (75 * MICROSECOND) /* between scans, per thread: keeps scanning to about 3% of a core */
#define REVIEW_PERIOD (50 * MILLISECOND) /* between two calls of family_review */

extern struct settings settings;
extern bool follows_descendants;
