#include "next.h"

#include <dlfcn.h>

static void free_early(void *block) {
    if (next_is_found())
        next.free(block);
}

struct next next = {.free = free_early};

/* There is only one thread yet, since making another allocates. */
bool next_find(void) {
    static volatile bool has_begun;
    if (has_begun)
        return false;
    has_begun = true;
#define FIND(name) next.name = dlsym(RTLD_NEXT, #name);
    STANDARD_FUNCTIONS(FIND)
    return next.is_found = true;
}
