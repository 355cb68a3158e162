/* The hooks' slow path: adds a sampled block to the table, and removes it. Nothing here changes errno. */
#pragma once
#include "table.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* How many more bytes this thread may allocate unsampled. A block that makes this negative is sampled. */
extern THREAD_LOCAL i64 countdown;

struct python {
    void *(*thread_state)(void);
    int (*is_finalizing)(void);
};
extern struct python python;

/* A block's entry, taken out of its hash chain for the duration of a realloc. */
struct loan {
    struct entry *entry;
    u64 epoch; /* the loan is void if the table has been emptied since */
};

/* Call this when the countdown has run out. It reuses or frees the loan's entry. */
void sample_block(void *block, size_t size, struct loan loan);
void sample_freed(void *block);
struct loan sample_borrow(void *block);
void sample_return(struct loan loan, bool lives_on); /* `lives_on` if the realloc failed; else the entry is freed */

/* Call these around a fork. `goes_on` is false in a child that could not get its own table, and ends its sampling. */
void samples_lock(void);
void samples_unlock(bool in_child, bool goes_on);
