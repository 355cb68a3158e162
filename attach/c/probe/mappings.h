/* The program's anonymous mappings. They are sampled by their length, and count by their resident pages.
 *
 * No hook sees a page being touched, so the pages are counted from time to time. The lock must be held. */
#pragma once
#include "table.h"

enum cut {
    DISCARDED, /* the pages go, and the mapping stays */
    UNMAPPED,
    MOVED /* it is unmapped here, and its pages are not worth counting first */
};

struct cutting {
    bool was_known; /* the range had some of an anonymous mapping */
    u64 resident; /* as far as that is known */
};

void mappings_add(u64 start, u64 end, u64 resident, void *thread_state);
struct cutting mappings_cut(u64 start, u64 end, enum cut how); /* call it before the kernel is asked */
void mappings_measure(void);
void mappings_measure_if_due(void);
void mappings_forget(void); /* call it when the table has been emptied */
