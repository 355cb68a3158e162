/* A target's interpreters, their thread states and their GILs, and which kernel thread has which state. */
#pragma once
#include "helper/state/target.h"

/* The helper's one walker. As an array of one, its name is a pointer whose value the compiler knows. */
extern struct walker walker[1];

void runtime_refresh(struct target *target);
/* As of the last refresh. */
bool runtime_had_gil(const struct thread *thread);
bool runtime_gil_is_untouched(const struct target *target);

/* These work in the open snapshot. */
bool runtime_has_state(const struct thread *thread, u64 address);
void runtime_link_states(struct target *target, u64 time);
void runtime_unlink_states(struct thread *thread, u64 address);
bool runtime_state_is_shared(const struct state_link *state);
u64 runtime_active_cframe(u64 state);
