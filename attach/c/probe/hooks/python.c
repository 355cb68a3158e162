#include "python.h"

#include <dlfcn.h>

#include "counting.h"
#include "probe/loaded.h"
#include "probe/own_memory.h"

#define LARGEST_POOLED 512 /* pymalloc passes larger blocks on to malloc */
#define FIRST_STACK (64 << 10) /* half of what the kernel maps for the main thread's stack at an exec */

/* PyMemAllocatorEx and PyObjectArenaAllocator, which are the same in every version. */
struct allocator {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
};
struct arena_allocator {
    void *context;
    void *(*allocate)(void *, size_t);
    void (*free)(void *, void *, size_t);
};

enum { RAW, MEM, OBJECT };
static void (*get_allocator)(int, struct allocator *), (*set_allocator)(int, struct allocator *);
static void (*get_arenas)(struct arena_allocator *), (*set_arenas)(struct arena_allocator *);
static struct allocator inner[3];
static struct arena_allocator inner_arenas;

/* A block that is due gets at least `least` bytes. */
static inline size_t padded(size_t size, u64 left, size_t least) {
    return UNLIKELY(size >= left) && size < least ? least : size;
}

static inline void *any_malloc(const struct allocator *of, size_t size, size_t least) {
    u64 left = pause_countdown();
    return counted(of->malloc(of->context, padded(size, left, least)), size, left, NULL);
}

/* Python has checked that the product does not overflow. */
static inline void *any_calloc(const struct allocator *of, size_t count, size_t size, size_t least) {
    u64 left = pause_countdown();
    return counted(of->calloc(of->context, 1, padded(count * size, left, least)), count * size, left, NULL);
}

/* Python takes a size of 0 for 1, so that realloc never frees. */
static inline void *any_realloc(const struct allocator *of, void *old, size_t size, size_t least, struct loan loan) {
    u64 left = pause_countdown();
    return recounted(of->realloc(of->context, old, padded(size, left, least)), size ?: 1, left, loan, NULL);
}

/* These suit any allocator, such as mimalloc or the debugging one. All hooks get the inner allocator's context. */
#define GENERAL_HOOKS(domain) \
    static void *malloc_##domain(void *context __attribute__((unused)), size_t size) { \
        return any_malloc(&inner[domain], size, 0); \
    } \
    static void *calloc_##domain(void *context __attribute__((unused)), size_t count, size_t size) { \
        return any_calloc(&inner[domain], count, size, 0); \
    } \
    static void *realloc_##domain(void *context __attribute__((unused)), void *block, size_t size) { \
        return any_realloc(&inner[domain], block, size, 0, borrowed(block)); \
    } \
    OUT_OF_LINE void listed_free_##domain(void *context, void *block) { \
        sample_freed(block); \
        inner[domain].free(context, block); \
    } \
    static void free_##domain(void *context, void *block) { \
        may_have_entry(block) ? listed_free_##domain(context, block) : inner[domain].free(context, block); \
    }
GENERAL_HOOKS(RAW)
GENERAL_HOOKS(MEM)
GENERAL_HOOKS(OBJECT)

/* With pymalloc, malloc's hook counts the large blocks. A small one that is due is padded until it is large, so that
 * its free reaches our hook too. Python's own frees then need no hook at all, which halves the cost. */
OUT_OF_LINE void *unusual_malloc(void *context, size_t size) {
    return size > LARGEST_POOLED ? inner[OBJECT].malloc(context, size)
                                 : any_malloc(&inner[OBJECT], size, LARGEST_POOLED + 1);
}

static void *pooled_malloc(void *context, size_t size) {
    if (UNLIKELY(size > LARGEST_POOLED || size >= countdown))
        return unusual_malloc(context, size);
    countdown -= size;
    return inner[OBJECT].malloc(context, size);
}

static void *pooled_calloc(void *context, size_t count, size_t size) {
    return count * size > LARGEST_POOLED ? inner[OBJECT].calloc(context, count, size)
                                         : any_calloc(&inner[OBJECT], count, size, LARGEST_POOLED + 1);
}

/* A block that has an entry is one of malloc's, so realloc's hook removes that entry. */
static void *pooled_realloc(void *context, void *block, size_t size) {
    return size > LARGEST_POOLED ? inner[OBJECT].realloc(context, block, size)
                                 : any_realloc(&inner[OBJECT], block, size, LARGEST_POOLED + 1, (struct loan){0});
}

/* pymalloc's arenas are not counted as mappings, since the blocks in them are counted. */
static void *allocate_arena(void *context, size_t size) {
    u64 left = pause_countdown();
    void *arena = inner_arenas.allocate(context, size);
    countdown = left;
    own_memory_add(arena, size);
    return arena;
}

static void free_arena(void *context, void *arena, size_t size) {
    own_memory_remove(arena);
    u64 left = pause_countdown();
    inner_arenas.free(context, arena, size);
    countdown = left;
}

/* Whether a block of this size is a block of the same size from malloc. */
static bool is_passed_on(const struct allocator *of, size_t size) {
    u64 left = pause_countdown();
    of->free(of->context, of->malloc(of->context, size));
    bool is_same = PAUSED - countdown == size;
    countdown = left;
    return is_same;
}

static bool has_pymalloc(void) {
    return inner[MEM].malloc == inner[OBJECT].malloc && inner[MEM].context == inner[OBJECT].context &&
           is_passed_on(&inner[RAW], 1) && is_passed_on(&inner[OBJECT], LARGEST_POOLED + 1) &&
           !is_passed_on(&inner[OBJECT], LARGEST_POOLED);
}

bool python_hooks_find(void) {
    get_allocator = dlsym(RTLD_DEFAULT, "PyMem_GetAllocator");
    set_allocator = dlsym(RTLD_DEFAULT, "PyMem_SetAllocator");
    get_arenas = dlsym(RTLD_DEFAULT, "PyObject_GetArenaAllocator");
    set_arenas = dlsym(RTLD_DEFAULT, "PyObject_SetArenaAllocator");
    return get_allocator && set_allocator && get_arenas && set_arenas;
}

void python_hooks_prepare(void) {
    struct range statics = loaded_segment(dlsym(RTLD_DEFAULT, "_PyRuntime"));
    own_memory_add((void *)statics.start, statics.end - statics.start);
    own_memory_add((u8 *)__builtin_frame_address(0) - FIRST_STACK, FIRST_STACK);
    get_arenas(&inner_arenas);
    set_arenas(&(struct arena_allocator){inner_arenas.context, allocate_arena, free_arena});
}

void python_hooks_install(void) {
    for (int domain = RAW; domain <= OBJECT; domain++)
        get_allocator(domain, &inner[domain]);
    if (has_pymalloc()) {
        struct allocator hooks = {inner[MEM].context, pooled_malloc, pooled_calloc, pooled_realloc, inner[MEM].free};
        set_allocator(MEM, &hooks);
        set_allocator(OBJECT, &hooks);
        return;
    }
#define INSTALL(domain) \
    set_allocator(domain, &(struct allocator){inner[domain].context, malloc_##domain, calloc_##domain, \
                                              realloc_##domain, free_##domain});
    INSTALL(RAW)
    INSTALL(MEM)
    INSTALL(OBJECT)
}
