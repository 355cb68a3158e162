/* What the profiler has asked for, and the constants that pace the sampling. */
#pragma once
#include "walk/base.h"

#define COOL_AFTER SECOND
#define ALWAYS_HOT 8
#define FEW_TARGETS 4
#define SCAN_PAUSE (75 * MICROSECOND) /* per thread: keeps scanning to about 3% of a core */
#define REVIEW_PERIOD (50 * MILLISECOND) /* between two calls of family_review */

extern struct settings settings;
extern bool follows_descendants;
