/* The list of the processes that the helper watches. */
#pragma once
#include "target.h"
#include "walk/commands.h"

extern struct target **targets;
extern u32 target_count;

struct target *target_numbered(pid_t pid);
void targets_add(struct target *target);
void targets_remove_ended(void);

/* Each takes what its command gives: `target`, and `update`. The second says whether the layout has changed. */
void target_take_layout(struct target *target, const struct command *command);
bool target_update(struct target *target, const struct command *command);
/* Starts a batch, and forgets which threads were parked. */
void target_begin_batch(struct target *target);
/* The thread through which its memory was read has ended: goes on through another, if there is one. */
bool target_change_reader(struct target *target);
void target_forget_memory(struct target *target);
void target_forget_ending(struct target *target);
void target_close(struct target *target);
