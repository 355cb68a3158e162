/* The functions that the program would call without the probe: the C library's, or those of a preloaded allocator. */
#pragma once
#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "probe/thread.h"

/* Every C library has these. */
#define STANDARD_FUNCTIONS(X) \
    X(free) \
    X(malloc) X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(mmap) X(munmap) X(mremap) X(madvise)

extern struct next {
#define AS_POINTER(name) typeof(name) *name;
    STANDARD_FUNCTIONS(AS_POINTER)
    bool is_found;
} next;

bool next_find(void);

/* Other libraries allocate before the probe's constructor runs. This is false only for what dlsym itself allocates
 * meanwhile, and it does without. `next.free` may be called at any time. */
static inline bool next_is_found(void) {
    return !UNLIKELY(!next.is_found) || next_find();
}
