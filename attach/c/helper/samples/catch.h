/* Takes one thread's sample, in the least intrusive way that gives a true one. */
#pragma once
#include "helper/state/target.h"

/* A tick calls one of these three, according to where it has found the thread. */
void sample_displaced(struct thread *thread);
void sample_on_another_cpu(struct thread *thread);
void sample_off_cpu(struct thread *thread);
void sample_forget(struct thread *thread); /* call it when the thread has ended, or its process has lost its layout */
