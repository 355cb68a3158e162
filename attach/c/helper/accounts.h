/* The CPU time that the kernel has counted for each process, so that none is lost and none counted twice.
 *
 * A process's clock goes with it when it is reaped, but its parent then gains all its time. What of that we have
 * not reported from the child's own clock is the child's last moments, or a whole child that we never saw. */
#pragma once
#include "helper/state/target.h"

/* Its time so far is no part of the recording. */
void accounts_begin(struct target *target);
void accounts_read(struct target *target);
/* Reads every target's, and passes those of the ended ones to their parents. */
void accounts_read_all(void);
/* It has ended under a parent that ignores SIGCHLD, so the kernel has kept its last moments for nobody. */
bool accounts_has_vanished(const struct target *target);
/* Each gives what is new since its last call. */
u64 accounts_take_own(struct target *target);
u64 accounts_take_reaped(struct target *target);
