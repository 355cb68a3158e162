/* A target's lists of threads: all of them, the waiters, and the *hot* ones, which every tick looks at. A thread is hot
 * if it is new or has run in the last COOL_AFTER, or if its process has few threads. */
#pragma once
#include "target.h"

void threads_list(struct target *target); /* adds any that /proc lists and we do not know */
void threads_sweep(struct target *target); /* takes cooled threads off the hot list, and frees hot ones that are gone */
struct thread *thread_numbered(struct target *target, pid_t tid); /* adds it if it is unknown */
struct thread *thread_if_any(struct target *target, pid_t tid); /* the same, but NULL unless it is this process's */
struct thread *thread_by_inner_tid(struct target *target, pid_t inner_tid); /* by its id in the target's namespace */
struct thread *thread_by_pthread(const struct target *target, u64 pthread); /* NULL if none that lives has it */
void threads_append(struct threads *list, struct thread *thread);
void thread_list_as_waiter(struct thread *thread);
void thread_warm(struct thread *thread); /* makes it hot */
void threads_reconsider(struct target *target); /* has every thread read afresh, as when the layout has changed */
