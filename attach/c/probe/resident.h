/* Asks the kernel what is resident. The lock must be held. */
#pragma once
#include "table.h"

bool resident_is_told(void); /* false under gVisor, which says that every page is resident */
u64 resident_in(u64 start, u64 end); /* in bytes; both addresses are those of pages */
u64 resident_note_peak(void); /* is cheap; returns a number that rises with the highest resident size */
void resident_note_end(void); /* fills in the header's sizes at shutdown */
void resident_start_over(void); /* call it at the start, and in a fork */
