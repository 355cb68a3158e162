/* Asks the kernel what is resident. The lock must be held. */
#pragma once
#include "table.h"

/* Both are in bytes, and only their growth has a meaning. */
struct usage {
    u64 highest, faulted;
};

bool resident_is_told(void); /* false under gVisor, which says that every page is resident */
u64 resident_in(u64 start, u64 end); /* in bytes; both addresses are those of pages */
struct usage resident_usage(void); /* is cheap, and notes the highest size in the header */
void resident_note_end(void); /* fills in the header's sizes at shutdown, and afterwards only the highest */
void resident_start_over(void); /* call it at the start, and in a fork */
