/* What the hooks' fast path knows of the calling thread. */
#pragma once
#include "walk/base.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define EXPORTED __attribute__((visibility("default"), used))

/* A block is *due* if it has at least this many bytes. Any other is subtracted. It is 0 in a new thread. */
extern THREAD_LOCAL u64 countdown;

/* The thread is in the allocator of the *pool*, of which both the mappings and the blocks are counted. */
extern THREAD_LOCAL bool is_in_pool;

/* One allocator often gets its memory from another. So that no byte counts twice, a hook *pauses* the countdown while
 * it calls its allocator, by setting it so high that nothing is due. Frees are seen all the same. */
#define PAUSED (1ull << 63)

static inline u64 pause_countdown(void) {
    u64 left = countdown;
    countdown = PAUSED;
    return left;
}

static inline bool is_paused(void) {
    return countdown > PAUSED / 2;
}
