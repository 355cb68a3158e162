/* The list of the processes that the helper watches. */
#pragma once
#include "target.h"
#include "walk/commands.h"

extern struct target **targets;
extern u32 target_count;

struct target *target_numbered(pid_t pid); /* NULL if the process is not watched */
void targets_add(struct target *target);
void targets_remove_ended(void);

/* These apply the commands `target` and `update`. The second returns whether the layout has changed. */
void target_take_layout(struct target *target, const struct command *command);
bool target_update(struct target *target, const struct command *command);
/* Starts a batch that depends on no earlier sample: every thread is read again. */
void target_begin_batch(struct target *target);
/* If the thread through which memory is read has ended, switches to another. Returns whether it switched. */
bool target_change_reader(struct target *target);
void target_forget_memory(struct target *target);
void target_forget_ending(struct target *target);
void target_close(struct target *target);
