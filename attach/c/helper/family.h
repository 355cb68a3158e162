/* Finds the processes to watch: those that the profiler names and, if it asks, all their descendants.
 *
 * A fork inherits its parent's layout, and is sampled from the tick that finds it. Any other process has no layout
 * until the profiler sends one, and only its CPU time is known. */
#pragma once
#include "helper/state/target.h"
#include "walk/commands.h"

void family_follow(void); /* watches all descendants from now on */
/* While sampling, a process that is found counts as newly born, so all its CPU time belongs to the recording. */
void family_set_sampling(bool is_sampling);
/* Watches the process and, after family_follow, its existing descendants. A failure is reported to the profiler. */
void family_watch(pid_t pid, bool is_descendant);
void family_set_layout(struct target *target, const struct command *command);

void family_find_children(struct target *target); /* finds the new children of its threads that have run */
void family_search(void); /* the same for all targets at once, where the kernel does not list a thread's children */
void family_review(void); /* finds what ticks have missed, and reads clocks that would vanish with their processes */
void family_note_exit(pid_t pid); /* call it before reaping a child, while its clock can still be read */
void family_drop_lost_layouts(void); /* removes the layouts of the targets that have exited or called exec */
bool family_has_news(void); /* whether the profiler has something new to act on since the last call */
