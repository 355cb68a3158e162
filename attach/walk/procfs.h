/* One thread's files in /proc. */
#pragma once
#include "target.h"

struct task_stat {
    char state, name[16];
    pid_t parent;
    int processor, threads;
    int status;      /* of a zombie, as wait(2) gives it */
    u64 stack_start; /* differs after an exec; 0 on its way out */
    u64 reaped;      /* the CPU time of the children that its process has waited for */
    bool is_fork;    /* with no exec since */
    bool is_thread;  /* other than its process's main one */
    bool is_exiting, is_realtime, ignores_children;
};

/* Whether this many descriptors can stay open, and leave room for those that are opened for a moment. */
bool procfs_may_keep(int descriptor);
/* Whether that is why the last call failed, by errno. */
bool procfs_lacks_descriptors(void);
/* The text lasts until the next call. NULL if there is none; a thread that has ended is marked gone. */
const char *procfs_read(struct thread *thread, enum task_file which);
void procfs_close(struct thread *thread, enum task_file from);
/* The last number on the line that starts so, without its decimal point; 0 if there is no such line. */
u64 procfs_number(const char *text, const char *label);
struct schedstat {
    u64 runtime, waited, arrivals;
};
struct schedstat procfs_schedstat(const char *text);
/* Of any `stat` file. */
bool procfs_stat(int directory, const char *path, struct task_stat *stat);
/* Calls `each` with every name in the directory that is a number. */
void procfs_list(int directory, void (*each)(void *context, pid_t number), void *context);

/* False once it has ended. It notices when the process has replaced its image. */
bool thread_stat(struct thread *thread, struct task_stat *stat);
/* `set` is the start of a line of `status`. */
bool thread_has_signal(struct thread *thread, const char *set, int signal);
/* The system call in which the thread sleeps, if it does and we may know; or else -1. */
long thread_call(struct thread *thread, u64 *first_argument);
/* The address that the thread waits on in futex(2), or 0. */
u64 thread_futex(struct thread *thread);
