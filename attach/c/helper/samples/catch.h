/* Takes one thread's sample, in the gentlest way that gives a true one. */
#pragma once
#include "helper/state/target.h"

/* By where the tick has found the thread. */
void sample_displaced(struct thread *thread);
void sample_on_another_cpu(struct thread *thread);
void sample_off_cpu(struct thread *thread);
/* The thread has gone, or its Python has. */
void sample_forget(struct thread *thread);
