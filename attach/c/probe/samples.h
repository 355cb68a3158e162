/* The slow path: taking a block into the table, and out again. Nothing here changes errno. */
#pragma once
#include "table.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* The bytes that this thread may yet allocate before one is sampled, less one. */
extern THREAD_LOCAL i64 countdown;

struct python {
    void *(*thread_state)(void);
    int (*is_finalizing)(void);
};
extern struct python python;

/* A block's entry, between the two halves of a realloc. */
struct loan {
    struct entry *entry;
    u64 epoch;
};

/* Call it when the countdown has run out. A loan is used up. */
void sample_block(void *block, size_t size, struct loan loan);
void sample_freed(void *block);
struct loan sample_borrow(void *block);
/* If the realloc failed, the block lives on. */
void sample_return(struct loan loan, bool lives_on);

/* Around a fork. A child whose table could not be made its own must not go on. */
void samples_lock(void);
void samples_unlock(bool in_child, bool goes_on);
