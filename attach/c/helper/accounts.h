/* Tracks the CPU time that the kernel has counted for each process, so that none is lost or counted twice.
 *
 * A process's clock disappears when it is reaped, and its parent then gains all its time. The part of that gain that we
 * have not reported from the child's own clock is the child's last moments, or a whole child that we never saw. */
#pragma once
#include "helper/state/target.h"

void accounts_begin(struct target *target); /* excludes its CPU time so far from the recording */
void accounts_read(struct target *target);
/* Reads every target's time. The time of one that has ended is noted as already reported in its parent's account. */
void accounts_read_all(void);
/* Whether it has ended under a parent that ignores SIGCHLD, in which case the kernel adds its time to no process. */
bool accounts_has_vanished(const struct target *target);
/* Each returns the time that is new since its last call: the process's own, or that of the children it has reaped. */
u64 accounts_take_own(struct target *target);
u64 accounts_take_reaped(struct target *target);
