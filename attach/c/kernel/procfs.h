/* Reading and parsing the files of /proc. */
#pragma once
#include <sys/types.h>

#include "walk/base.h"

struct proc_stat {
    char state, name[16];
    pid_t parent;
    int processor, threads;
    int status; /* of a zombie, as wait(2) gives it */
    u64 stack_start; /* differs after an exec; 0 on its way out */
    u64 reaped; /* the CPU time of the children that its process has waited for */
    bool is_fork; /* with no exec since */
    bool is_thread; /* other than its process's main one */
    bool is_exiting, is_realtime, ignores_children;
};

/* Whether this many descriptors can stay open, and leave room for those that are opened for a moment. */
bool procfs_may_keep(int descriptor);
/* Whether that is why the last call failed, by errno. */
bool procfs_lacks_descriptors(void);
/* The text lasts until the next call. Its size is 0, or -1 with an errno, if there is none. */
const char *procfs_read(int file, ssize_t *size);
/* The last number on the line that starts so, without its decimal point; 0 if there is no such line. */
u64 procfs_number(const char *text, const char *label);
struct schedstat {
    u64 runtime, waited, arrivals;
};
struct schedstat procfs_schedstat(const char *text);
bool procfs_parse_stat(const char *text, struct proc_stat *stat);
/* Of any `stat` file. */
bool procfs_stat(int directory, const char *path, struct proc_stat *stat);
/* Calls `each` with every name in the directory that is a number. */
void procfs_list(int directory, void (*each)(void *context, pid_t number), void *context);
