#include "mmap.h"

#include <errno.h>
#include <stdarg.h>

#include "counting.h"
#include "next.h"
#include "probe/loaded.h"

#define DONTNEED_LOCKED 24 /* MADV_DONTNEED_LOCKED, which older headers lack */
#define DONTUNMAP 4 /* MREMAP_DONTUNMAP */

static struct range allocator;

void mmap_leave_out(const void *its_malloc) {
    allocator = loaded_segment(its_malloc);
}

static bool is_followed(void *caller) {
    return !is_paused() && !range_has(allocator, caller);
}

static long refused(void) {
    errno = ENOMEM;
    return -1;
}

EXPORTED void *mmap(void *wanted, size_t length, int protection, int flags, int file, off_t offset) {
    if (!next_is_found())
        return (void *)refused();
    bool follows = is_followed(CALLER);
    if (follows && flags & MAP_FIXED)
        sample_unmapping(wanted, length, UNMAPPED);
    void *start = next.mmap(wanted, length, protection, flags, file, offset);
    if (follows && flags & MAP_ANONYMOUS && start != MAP_FAILED)
        sample_mapping(start, length, 0);
    return start;
}

EXPORTED typeof(mmap) mmap_of_64_bits __asm__("mmap64") __attribute__((alias("mmap"), nothrow, leaf));

EXPORTED int munmap(void *start, size_t length) {
    if (!next_is_found())
        return refused();
    if (is_followed(CALLER))
        sample_unmapping(start, length, UNMAPPED);
    return next.munmap(start, length);
}

/* As with realloc, the mapping becomes that of the code that resizes it. */
EXPORTED void *mremap(void *old, size_t old_length, size_t length, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *wanted = flags & (MREMAP_FIXED | DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (!next_is_found())
        return (void *)refused();
    struct cutting moved = {0};
    if (is_followed(CALLER)) {
        if (flags & MREMAP_FIXED)
            sample_unmapping(wanted, length, UNMAPPED);
        if (length < old_length)
            sample_unmapping((u8 *)old + length, old_length - length, DISCARDED);
        moved = sample_unmapping(old, old_length, MOVED);
    }
    void *start = next.mremap(old, old_length, length, flags, wanted);
    if (moved.was_known && start != MAP_FAILED)
        sample_mapping(start, length, moved.resident);
    if (moved.was_known && (start == MAP_FAILED || flags & DONTUNMAP))
        sample_mapping(old, old_length, start == MAP_FAILED ? moved.resident : 0);
    return start;
}

EXPORTED int madvise(void *start, size_t length, int advice) {
    if (!next_is_found())
        return refused();
    if ((advice == MADV_DONTNEED || advice == DONTNEED_LOCKED || advice == MADV_REMOVE) && is_followed(CALLER))
        sample_unmapping(start, length, DISCARDED);
    return next.madvise(start, length, advice);
}
