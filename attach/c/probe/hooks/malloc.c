/* Takes the place of malloc and its family, and passes each call on. */
#include <errno.h>

#include "counting.h"
#include "next.h"

static void *no_memory(void) {
    errno = ENOMEM;
    return NULL;
}

OUT_OF_LINE void *due_malloc(size_t size, void *caller) {
    if (!next_is_found())
        return no_memory();
    u64 left = pause_countdown();
    return counted(next.malloc(size), size, left, caller);
}

/* The common case is a subtraction and a jump. The countdown is 0 until `next` has been found. */
EXPORTED void *malloc(size_t size) {
    if (UNLIKELY(size >= countdown))
        return due_malloc(size, CALLER);
    countdown -= size;
    return next.malloc(size);
}

OUT_OF_LINE void listed_free(void *block) {
    sample_freed(block);
    next.free(block);
}

EXPORTED void free(void *block) {
    may_have_entry(block) ? listed_free(block) : next.free(block);
}

EXPORTED void *calloc(size_t count, size_t size) {
    if (!next_is_found())
        return no_memory();
    u64 left = pause_countdown();
    return counted(next.calloc(count, size), count * size, left, CALLER);
}

EXPORTED void *realloc(void *old, size_t size) {
    if (!next_is_found())
        return no_memory();
    struct loan loan = borrowed(old);
    u64 left = pause_countdown();
    return recounted(next.realloc(old, size), size, left, loan, CALLER);
}

EXPORTED void *reallocarray(void *old, size_t count, size_t size) {
    return __builtin_mul_overflow(count, size, &size) ? no_memory() : realloc(old, size);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
    if (!next_is_found())
        return ENOMEM;
    u64 left = pause_countdown();
    int error = next.posix_memalign(block, alignment, size);
    counted(error ? NULL : *block, size, left, CALLER);
    return error;
}

#define ALIGNED(name) \
    EXPORTED void *name(size_t alignment, size_t size) { \
        if (!next_is_found()) \
            return no_memory(); \
        u64 left = pause_countdown(); \
        return counted(next.name(alignment, size), size, left, CALLER); \
    }
ALIGNED(aligned_alloc)
ALIGNED(memalign)
