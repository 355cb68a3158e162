/* Reports how the Python processes among the targets end, if the profiler asks. Nothing is traced or reaped for it.
 *
 * The status comes from a pidfd or a zombie's `stat`, as in attach/process/endings.py. The helper needs its own copy of
 * that logic, because a short-lived worker is gone before the profiler has heard of it. */
#pragma once
#include "helper/state/target.h"

void endings_watch(void);
int endings_descriptor(void); /* readable when endings_serve has work; -1 before endings_watch */
void endings_serve(void);
void endings_review(void); /* decides whether new forks are still Python, once they have had time to call exec */

/* Call this when the target gets a layout: from the profiler, or inherited from its parent. */
void ending_expect(struct target *target, bool is_inherited);
/* Call this when the target loses its layout but still exists. After an exec, its end is no longer reported. */
void ending_note_loss(struct target *target, const struct proc_stat *stat);
void ending_check(struct target *target); /* if it has ended, tells the profiler, once */
