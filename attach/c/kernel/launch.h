/* The command of `record -- CMD`. The helper is its parent, as Yama lets only an ancestor trace. */
#pragma once
#include <sys/types.h>

#include "walk/base.h"

/* Gives a descriptor for SIGCHLD. Call it before a launch, or a command that ends at once goes unheard.
 * `before_reaping` hears of any child while its clock can still be read, and `on_exit` of the command alone. */
int launch_prepare(void (*before_reaping)(pid_t pid), void (*on_exit)(int returncode));
/* With `adopts`, its orphans become our children, so that they can be found. */
struct launched launch(char **command, bool adopts);
/* Their PIDs, as text; or NULL. */
const char *launch_list_orphans(void);
bool launch_is_running(void);
bool launch_has_children(void);
bool launch_is_command(pid_t pid);
void launch_signal(int signal);
/* Collects the exit of `pid`, if it has exited, and reports it if that is the command. */
bool launch_reap(pid_t pid);
void launch_poll(void);
