/* A thread as the kernel shows it: its files in /proc, and the scheduler's counters. */
#pragma once
#include "os_process.h"
#include "procfs.h"

#define NO_PROCESSOR -1

enum thread_file { SCHEDSTAT, SCHED, STAT, STATUS, CHILDREN, SYSCALL, THREAD_FILES };

/* The scheduler's counters of a thread, as far as this kernel shows them: see scheduler.h. */
struct scheduling {
    u64 runtime, arrivals, departures, preemptions, migrations;
    u64 left_at; /* its processor, by that processor's own clock */
    u64 latest_run; /* its run time between the last two looks, if it arrived only once */
    u64 displaced_at; /* the time of our last wake that took its processor */
    u64 runtime_before, preemptions_before; /* at the first of two looks */
    u64 lost_arrivals; /* at least so many are missing from `arrivals` */
    u64 counted_at, runtime_at_count; /* when `departures` was last read */
    u64 doubtful_until; /* more arrivals may have been lost while we did not look */
    u32 odd_looks; /* in a row at which it seemed to wait, though it had hardly left its CPU */
    int processor;
    bool is_stale; /* it has run since more than `runtime` and `arrivals` was read */
    bool is_realtime;
};

struct os_thread {
    struct os_process *process;
    pid_t tid, inner_tid; /* in our PID namespace, and in the target's */
    int files[THREAD_FILES];
    char name[16];
    struct scheduling scheduling;
    u64 runtime_reported; /* to the profiler */
    u64 runtime_credited, departures_credited; /* to a processor: see affinity.h */
    u64 active_at;
    bool parked; /* seen off its CPU, and has not run since */
    bool may_have_forked, gone;
};

void thread_init(struct os_thread *thread, struct os_process *process, pid_t tid);
void thread_find_inner_tid(struct os_thread *thread);
/* The text lasts until the next call. NULL if there is none; a thread that has ended is marked gone. */
const char *thread_read_file(struct os_thread *thread, enum thread_file which);
void thread_close_files(struct os_thread *thread, enum thread_file from);
/* False once it has ended. It notices when the process has replaced its image. */
bool thread_stat(struct os_thread *thread, struct proc_stat *stat);
/* `set` is the start of a line of `status`. */
bool thread_has_signal(struct os_thread *thread, const char *set, int signal);
/* The system call in which the thread sleeps, if it does and we may know; or else -1. */
long thread_call(struct os_thread *thread, u64 *first_argument);
/* The address that the thread waits on in futex(2), or 0. */
u64 thread_futex(struct os_thread *thread);
