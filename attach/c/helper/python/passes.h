/* Reading a thread so that the result can be trusted: with a stop, or by passes that agree. */
#pragma once
#include "reading.h"

/* What the last call read. */
extern struct reading *reading;

bool passes_read_still(struct thread *thread);
bool passes_read_outside_python(struct thread *thread);
/* For a thread that runs Python and may not be stopped. This one can be wrong. */
bool passes_read_moving(struct thread *thread);
/* Of its stack and labels. */
u64 reading_digest(void);

/* A fast loop can tear a reading the same way several times: three passes gave up to one false sample
 * in a hundred, and each further pass divides that by at least five. A reading that has once held
 * still for all of these is one that existed, and needs only two passes from then on. */
#define PROVING_PASSES 12
bool reading_is_proven(u64 digest);
void reading_prove(u64 digest);
