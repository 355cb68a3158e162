/* Starts and reaps the command of `record -- CMD`. The helper is its parent, as Yama lets only an ancestor trace. */
#pragma once
#include <sys/types.h>

#include "walk/base.h"

/* Returns a signalfd for SIGCHLD. Call it before `launch`, or a command that ends at once is missed. `before_reaping`
 * is called for any child while its clock can still be read, and `on_exit` only for the command. */
int launch_prepare(void (*before_reaping)(pid_t pid), void (*on_exit)(int returncode));
/* With `adopts`, the command's orphaned descendants become our children, so that they can be found. */
struct launched launch(char **command, bool adopts);
const char *launch_list_orphans(void); /* the PIDs of our children, as text; NULL unless we adopt and have some */
bool launch_is_running(void);
bool launch_has_children(void);
bool launch_is_command(pid_t pid);
void launch_signal(int signal);
/* Reaps `pid` if it has exited, and returns whether it had. */
bool launch_reap(pid_t pid);
void launch_poll(void); /* reaps the command and the orphans, if they have exited */
