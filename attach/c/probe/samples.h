/* The hooks' slow path. Each of these takes the lock, does nothing while sampling is off, and keeps errno. */
#pragma once
#include "capture.h"
#include "mappings.h"
#include "thread.h"

/* A block's entry, taken out of its hash chain for the duration of a realloc. */
struct loan {
    struct entry *entry;
    u64 epoch; /* the loan is void if the table has been emptied since */
};

/* Call this for a block that is due. It reuses or frees the loan's entry. `caller` is the hook's return address. */
void sample_block(void *block, size_t size, struct loan loan, void *caller);
void sample_freed(void *block);
struct loan sample_borrow(void *block);
void sample_return(struct loan loan, bool lives_on); /* `lives_on` if the realloc failed; else the entry is freed */

void sample_mapping(void *start, size_t length, u64 resident);
struct cutting sample_unmapping(void *start, size_t length, enum cut how);

void samples_start(void); /* call it once there is a table */
void samples_start_over(void); /* call it in a fork that has its own table, with the lock held */
