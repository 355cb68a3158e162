/* Takes the place of the three functions through which Apache Arrow, from version 25, uses its own copy of mimalloc. It
 * exports them for profilers. Without them, all its memory would be one mapping, under the line that first used it.
 *
 * If a program loads several copies of Arrow, all use the first one's allocator, as they do under RTLD_GLOBAL. */
#include <dlfcn.h>
#include <stdlib.h>

#include "counting.h"

static struct arrow {
    void *(*malloc)(size_t size, size_t alignment);
    void *(*realloc)(void *block, size_t size, size_t alignment);
    void (*free)(void *block);
} *arrow;

/* Python loads Arrow outside the global scope, so it is found through the code that calls. It stays loaded for good. */
static bool find_arrow(void *caller) {
    Dl_info library, own, found;
    void *scope = dladdr(caller, &library) ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    struct arrow its = {dlsym(scope ?: RTLD_NEXT, "arrow_mi_malloc_aligned"),
                        dlsym(scope ?: RTLD_NEXT, "arrow_mi_realloc_aligned"),
                        dlsym(scope ?: RTLD_NEXT, "arrow_mi_free")};
    if (!its.realloc || !its.free || !dladdr(its.malloc, &found) || !dladdr(&arrow, &own) ||
        found.dli_fbase == own.dli_fbase)
        return false;
    struct arrow *kept = malloc(sizeof its), *none = NULL;
    if (kept)
        *kept = its;
    if (!__atomic_compare_exchange_n(&arrow, &none, kept, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        free(kept); /* another thread was first */
    return arrow;
}

static void *counted_in_pool(void *block, size_t size, struct loan loan) {
    recounted(block, size, countdown, loan, NULL);
    is_in_pool = false;
    return block;
}

EXPORTED void *arrow_mi_malloc_aligned(size_t size, size_t alignment) {
    if (UNLIKELY(!arrow) && !find_arrow(CALLER))
        return NULL;
    is_in_pool = true;
    return counted_in_pool(arrow->malloc(size, alignment), size, (struct loan){0});
}

EXPORTED void *arrow_mi_realloc_aligned(void *old, size_t size, size_t alignment) {
    if (UNLIKELY(!arrow) && !find_arrow(CALLER))
        return NULL;
    struct loan loan = borrowed(old);
    is_in_pool = true;
    return counted_in_pool(arrow->realloc(old, size, alignment), size, loan);
}

/* Without an allocator there has been no block, so this one is NULL. */
EXPORTED void arrow_mi_free(void *block) {
    if (may_have_entry(block))
        sample_freed(block);
    if (arrow)
        arrow->free(block);
}
