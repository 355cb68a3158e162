/* Tracks a target's interpreters, their thread states and GILs, and which kernel thread has which state. */
#pragma once
#include "helper/state/target.h"

/* The helper's one walker. As an array of one, its name is a pointer whose value the compiler knows. */
extern struct walker walker[1];

void runtime_refresh(struct target *target); /* a *refresh* reads all this again, and makes each GIL's holder hot */
struct thread *runtime_thread_of(const struct target *target, u64 state); /* NULL if no thread has that state */
bool runtime_had_gil(const struct thread *thread); /* whether it held the GIL at the last refresh */
/* Whether the GIL is free, and has not changed hands since the last refresh. */
bool runtime_gil_is_untouched(const struct target *target);

/* These work in the open snapshot. */
bool runtime_has_state(const struct thread *thread, u64 address);
void runtime_link_states(struct target *target, u64 time); /* gives new thread states to their threads */
void runtime_unlink_states(struct thread *thread, u64 address); /* drops dead states, and the one at `address` */
bool runtime_state_is_shared(const struct state_link *state);
u64 runtime_active_cframe(u64 state); /* the state's current _PyCFrame; 0 unless it is running code */
