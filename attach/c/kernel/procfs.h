/* Reading and parsing the files of /proc. */
#pragma once
#include <sys/types.h>

#include "walk/base.h"

struct proc_stat {
    char state, name[16];
    pid_t parent;
    int processor, threads;
    int status; /* a zombie's exit status, as wait(2) gives it */
    u64 stack_start; /* changes on exec; 0 once an exiting thread has released its memory */
    u64 reaped; /* the CPU time of the children that its process has waited for */
    bool is_fork; /* it was forked, and has not called exec since */
    bool is_thread; /* it is not its process's main thread */
    bool may_dump_core; /* it has taken a fatal signal, and has not yet begun to exit */
    bool is_exiting, is_realtime, ignores_children;
};

/* Whether a descriptor of this number may stay open, and still leave room for those that are opened briefly. */
bool procfs_may_keep(int descriptor);
bool procfs_lacks_descriptors(void); /* whether errno says that descriptors have run out */
/* Returns the file's text, valid until the next call. If there is none, returns NULL with `size` 0, or -1 and errno. */
const char *procfs_read(int file, ssize_t *size);
/* Returns the last number on the line that starts with `label`, ignoring its decimal point; 0 if there is no line. */
u64 procfs_number(const char *text, const char *label);
struct schedstat {
    u64 runtime, waited, arrivals;
};
struct schedstat procfs_schedstat(const char *text);
bool procfs_parse_stat(const char *text, struct proc_stat *stat);
bool procfs_stat(int directory, const char *path, struct proc_stat *stat); /* reads and parses a `stat` file */
/* Calls `each` with every name in the directory that is a number. */
void procfs_list(int directory, void (*each)(void *context, pid_t number), void *context);
