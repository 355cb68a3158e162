/* Takes the place of the functions that only some allocators have, above all C++'s `new` and `delete`.
 *
 * libstdc++'s call malloc and free, but jemalloc and tcmalloc have their own. Where the program starts without one of
 * these functions, the probe withdraws its own, so that a library that is loaded later gets the one that it expects. */
#include <dlfcn.h>

#include "counting.h"
#include "next.h"
#include "probe/loaded.h"

/* The first argument is a size or a block. Up to two more follow, such as an alignment, and each fits a register. */
typedef void *allocating(size_t, size_t, size_t);
typedef void freeing(void *, size_t, size_t);

#define VARIANTS(X, name) \
    X(name) X(name##RKSt9nothrow_t) X(name##St11align_val_t) X(name##St11align_val_tRKSt9nothrow_t)
#define SIZED(X, name) X(name##m) X(name##mSt11align_val_t)
#define ALLOCATING(X) VARIANTS(X, _Znwm) VARIANTS(X, _Znam) X(valloc) X(pvalloc)
#define FREEING(X) \
    VARIANTS(X, _ZdlPv) \
    VARIANTS(X, _ZdaPv) SIZED(X, _ZdlPv) SIZED(X, _ZdaPv) X(free_sized) X(free_aligned_sized) X(dallocx) X(sdallocx)

/* `new` may throw, so the countdown cannot be paused. If it has moved, the block was counted by malloc. */
static inline void *allocate(allocating *with, size_t size, size_t second, size_t third, void *caller) {
    u64 left = countdown;
    void *block = with(size, second, third);
    return countdown == left ? counted(block, size, left, caller) : block;
}

/* These two serve a library that was bound before the probe's constructor ran, to a function that nobody else has. */
static void *plain_new(size_t size, size_t second, size_t third) {
    (void)second, (void)third;
    return malloc(size);
}

static void plain_delete(void *block, size_t second, size_t third) {
    (void)second, (void)third;
    free(block);
}

static void *find(void **found, const char *name, void *fallback) {
    if (!next_is_found() || !(*found = dlsym(RTLD_NEXT, name))) {
        dlerror();
        loaded_withdraw(name);
        *found = fallback;
    }
    return *found;
}

#define NEXT(name, fallback) ((typeof(&fallback))(next_##name ?: find(&next_##name, #name, fallback)))
#define ALLOCATING_HOOK(name) \
    static void *next_##name; \
    EXPORTED allocating hook_##name __asm__(#name); \
    void *hook_##name(size_t size, size_t second, size_t third) { \
        return allocate(NEXT(name, plain_new), size, second, third, CALLER); \
    }
#define FREEING_HOOK(name) \
    static void *next_##name; \
    EXPORTED freeing hook_##name __asm__(#name); \
    void hook_##name(void *block, size_t second, size_t third) { \
        if (may_have_entry(block)) \
            sample_freed(block); \
        NEXT(name, plain_delete)(block, second, third); \
    }
ALLOCATING(ALLOCATING_HOOK)
FREEING(FREEING_HOOK)

__attribute__((constructor)) static void find_all(void) {
#define FIND_ALLOCATING(name) (void)NEXT(name, plain_new);
#define FIND_FREEING(name) (void)NEXT(name, plain_delete);
    ALLOCATING(FIND_ALLOCATING)
    FREEING(FIND_FREEING)
}
