#include "hooks.h"

#include "samples.h"

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define OUT_OF_LINE __attribute__((noinline)) static
/* MEM and OBJECT pass blocks of over 512 bytes, debug header included, on to RAW. Up to this size they never do. */
#define NEVER_PASSED_ON 448

enum { RAW, MEM, OBJECT };
static struct allocator inner[3];
static THREAD_LOCAL bool is_nested; /* set inside a hook, so that a block that is passed on is counted once */

static inline void *counted(void *block, size_t size, struct loan loan) {
    if (!block) {
        if (loan.entry)
            sample_return(loan, true);
    } else if (UNLIKELY((countdown -= size) < 0)) {
        sample_block(block, size, loan);
    } else if (UNLIKELY(loan.entry)) {
        sample_return(loan, false);
    }
    return block;
}

OUT_OF_LINE void *any_malloc(const struct allocator *of, size_t size) {
    if (is_nested)
        return of->malloc(of->context, size);
    is_nested = true;
    void *block = of->malloc(of->context, size);
    is_nested = false;
    return counted(block, size, (struct loan){0});
}

static inline void *any_calloc(const struct allocator *of, size_t count, size_t size) {
    if (is_nested)
        return of->calloc(of->context, count, size);
    is_nested = true;
    void *block = of->calloc(of->context, count, size);
    is_nested = false;
    return counted(block, count * size, (struct loan){0});
}

/* A realloc counts as a free and a new block. The entry is unlinked first: another thread may reuse the address. */
static inline void *any_realloc(const struct allocator *of, void *old, size_t size) {
    if (is_nested)
        return of->realloc(of->context, old, size);
    struct loan loan = UNLIKELY(old && occupied[bucket_of((u64)old)]) ? sample_borrow(old) : (struct loan){0};
    is_nested = true;
    void *block = of->realloc(of->context, old, size);
    is_nested = false;
    return counted(block, size, loan);
}

OUT_OF_LINE void listed_free(const struct allocator *of, void *block) {
    if (block)
        sample_freed(block);
    of->free(of->context, block);
}

/* The hooks are installed with the inner allocator's context, so the common case is a comparison and a jump. */
#define HOOKS(domain) \
    static void *malloc_##domain(void *context, size_t size) { \
        if (UNLIKELY(domain == RAW || size > NEVER_PASSED_ON || countdown < (i64)size)) \
            return any_malloc(&inner[domain], size); \
        countdown -= size; \
        return inner[domain].malloc(context, size); \
    } \
    static void *calloc_##domain(void *context __attribute__((unused)), size_t count, size_t size) { \
        return any_calloc(&inner[domain], count, size); \
    } \
    static void *realloc_##domain(void *context __attribute__((unused)), void *block, size_t size) { \
        return any_realloc(&inner[domain], block, size); \
    } \
    static void free_##domain(void *context, void *block) { \
        if (UNLIKELY(occupied[bucket_of((u64)block)])) \
            listed_free(&inner[domain], block); \
        else \
            inner[domain].free(context, block); \
    }
HOOKS(RAW)
HOOKS(MEM)
HOOKS(OBJECT)

void hooks_install(allocator_access *get, allocator_access *set) {
#define INSTALL(domain) \
    get(domain, &inner[domain]); \
    set(domain, &(struct allocator){inner[domain].context, malloc_##domain, calloc_##domain, realloc_##domain, \
                                    free_##domain});
    INSTALL(RAW)
    INSTALL(MEM)
    INSTALL(OBJECT)
}
