/* What every allocator's hooks do before and after they call it. */
#pragma once
#include "probe/samples.h"

#define OUT_OF_LINE __attribute__((noinline)) static
#define CALLER __builtin_return_address(0)

static inline bool may_have_entry(void *block) {
    return UNLIKELY(occupied[bucket_of((u64)block)]);
}

/* A realloc counts as a free and a new block. The entry is unlinked first: another thread may reuse the address. */
static inline struct loan borrowed(void *block) {
    return may_have_entry(block) ? sample_borrow(block) : (struct loan){0};
}

/* Ends a pause that began with `left` in the countdown, and counts the block. NULL is a failure, unless `size` is 0. */
static inline void *recounted(void *block, size_t size, u64 left, struct loan loan, void *caller) {
    countdown = left;
    if (UNLIKELY(size >= left) && block && size) {
        sample_block(block, size, loan, caller);
        return block;
    }
    countdown = left - (block ? size : 0);
    if (UNLIKELY(loan.entry))
        sample_return(loan, !block && size);
    return block;
}

static inline void *counted(void *block, size_t size, u64 left, void *caller) {
    return recounted(block, size, left, (struct loan){0}, caller);
}
