/* The processes that we watch: those that the parent names and, if it asks, all their descendants.
 *
 * A fork has its parent's layout, and is sampled from the tick that finds it. Any other process has none until
 * the parent sends one, and only its CPU time is known. */
#pragma once
#include "helper/state/target.h"
#include "walk/commands.h"

void family_follow(void);
/* Whether what is found from now on was born during the sampling, so that all its time counts. */
void family_set_sampling(bool is_sampling);
/* With the descendants that it has. Tells the parent if it fails. */
void family_watch(pid_t pid, bool is_descendant);
void family_set_layout(struct target *target, const struct command *command);

/* Those of its threads that have run. */
void family_find_children(struct target *target);
/* The same for all targets at once, where the kernel does not list a thread's children. */
void family_search(void);
/* Finds what no tick has, and reads the clocks that would be lost with their processes. */
void family_review(void);
/* Before a child of ours is reaped, while its clock can still be read. */
void family_note_exit(pid_t pid);
/* Takes their layouts from the targets that have exited or called exec. */
void family_drop_lost_layouts(void);
/* Whether the parent has something to act on, since the last call. */
bool family_has_news(void);
