/* Reads this process's memory for the walker, so that no pointer, however wrong, can make it fault.
 *
 * The kernel can do that for any address, but takes long for each page. So memory that is certain to be there is copied
 * directly: Python's arenas, which hold most objects and frames, its static data, and the start of the main stack. */
#pragma once
#include "walk/walker.h"

extern const struct memory own_memory; /* the lock must be held to read it */

void own_memory_add(const void *start, size_t size);
void own_memory_remove(const void *start); /* call it before that memory is unmapped */
