/* Reads a thread so that the result can be trusted. A *pass* is one attempt at a reading. Where the thread or its
 * labels may be changing, passes are repeated until they agree. The passes_read functions return whether they did. */
#pragma once
#include "reading.h"

extern struct reading *reading; /* the result of the last pass */

bool passes_read_still(struct thread *thread); /* for a thread that is stopped or off its CPU */
bool passes_read_outside_python(struct thread *thread); /* for one that may be running, but not in Python */
bool passes_read_moving(struct thread *thread); /* for one that runs Python and may not be stopped; can be wrong */
/* For one that may be doing anything. Only its labels, its locks and its innermost function can be trusted then. */
bool passes_read_for_glimpse(struct thread *thread);
u64 reading_digest(void); /* a hash of the stack, collection and labels of `reading` */

/* A fast loop can tear a reading the same way several times: three passes gave up to one false sample in a hundred, and
 * each further pass divides that by at least five. A reading on which this many passes have once agreed is *proven* to
 * exist, and needs only two passes from then on. */
#define PROVING_PASSES 12
bool reading_is_proven(u64 digest);
void reading_prove(u64 digest);
