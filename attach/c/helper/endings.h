/* How the Python processes among the targets end, if the parent asks. Nothing is traced or reaped for it.
 *
 * attach/process/endings.py has the same two sources. They are needed here too, as a brief worker is gone before the
 * parent has heard of it. */
#pragma once
#include "helper/state/target.h"

void endings_watch(void);
/* Readable when `endings_serve` has work, or -1. */
int endings_descriptor(void);
void endings_serve(void);
/* Decides about the forks that have had time to call exec. */
void endings_review(void);

/* The target has got a layout: its own, or its parent's. */
void ending_expect(struct target *target, bool is_inherited);
/* It has lost that, and is still there. */
void ending_note_loss(struct target *target, const struct proc_stat *stat);
/* Tells the parent, once, if it has ended. */
void ending_check(struct target *target);
