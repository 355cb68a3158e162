/* A target's two lists of threads: all of them, and the hot ones that every tick looks at. */
#pragma once
#include "target.h"

void threads_list(struct target *target);
void threads_sweep(struct target *target);
struct thread *thread_numbered(struct target *target, pid_t tid);
struct thread *thread_if_any(struct target *target, pid_t tid);
struct thread *thread_by_inner_tid(struct target *target, pid_t inner_tid);
void thread_warm(struct thread *thread);
/* Has every thread read afresh, as more is now known of the target. */
void threads_reconsider(struct target *target);
