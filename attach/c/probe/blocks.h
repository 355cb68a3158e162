/* Decides which blocks are sampled, and puts them into the table with their stacks. The lock must be held. */
#pragma once
#include "table.h"
#include "thread.h"

/* Counts `size` bytes, of which one is due, and restarts the countdown. Returns whether to sample them. */
bool blocks_draw(size_t size);
/* Adds a sampled block or mapping, which is not yet linked. NULL if there is no room. */
struct entry *blocks_take(u64 address, u64 extent, u64 size, bool is_mapping, void *thread_state);
/* A block of which one byte is due. `old` is the unlinked entry that it had before a realloc, or NULL. */
void blocks_add(u64 address, size_t size, struct entry *old, void *thread_state);
void blocks_remove(u64 address);
void blocks_reseed(void); /* for a fork, which would draw the same numbers as its parent */
