/* Takes the place of mmap and its family, to follow anonymous mappings. */
#pragma once

/* What this allocator maps is left out, as its blocks are counted instead. */
void mmap_leave_out(const void *its_malloc);
