/* Reading a thread so that the result can be trusted: with a stop, or by passes that agree. */
#pragma once
#include "target.h"

/* What the last call read. */
extern struct reading *reading;

bool read_stopped(struct thread *thread);
bool read_outside_python(struct thread *thread, bool asleep);
/* For a thread that runs Python and may not be stopped. This one can be wrong. */
bool read_on_the_move(struct thread *thread);
/* Of its stack and labels. */
u64 reading_digest(void);
