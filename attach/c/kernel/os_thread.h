/* A thread as the kernel shows it: its files in /proc, and the scheduler's counters. */
#pragma once
#include "os_process.h"
#include "procfs.h"

#define NO_PROCESSOR -1

enum thread_file { SCHEDSTAT, SCHED, STAT, STATUS, CHILDREN, SYSCALL, WCHAN, THREAD_FILES };

/* The scheduler's counters of a thread, as far as this kernel shows them. scheduler.h explains the terms. */
struct scheduling {
    u64 runtime, arrivals, departures, preemptions, migrations;
    u64 left_at; /* se.exec_start: when it left its processor, by that processor's clock */
    u64 latest_run; /* its run time between the last two looks, if it arrived exactly once; otherwise 0 */
    u64 displaced_at; /* the time of our last wake that displaced it */
    u64 runtime_before, preemptions_before; /* as of thread_note_first_look */
    u64 lost_arrivals; /* at least this many arrivals are missing from `arrivals` */
    u64 counted_at, runtime_at_count; /* when `departures` was last read, and `runtime` at that time */
    u64 doubtful_until; /* until then it may be PERHAPS_ON_CPU, as arrivals may have been lost between looks */
    u32 odd_looks; /* consecutive looks at which it seemed to wait for a CPU, though it had hardly left its CPU */
    int processor;
    bool is_stale; /* only `runtime` and `arrivals` have been read since it last ran */
    bool is_realtime;
};

struct os_thread {
    struct os_process *process;
    pid_t tid, inner_tid; /* in our PID namespace, and in the target's */
    int files[THREAD_FILES]; /* descriptors, or -1 */
    char name[16];
    struct scheduling scheduling;
    u64 runtime_reported; /* its run time as of the last batch */
    u64 runtime_credited, departures_credited; /* its counters when they were last passed to affinity_credit */
    u64 active_at; /* when it was last seen to have run, or to be the GIL's last holder */
    struct {
        int descriptor;
        u64 until;
    } crowded_epoll; /* a set that it waits on, and that is too large to list: see calls.c */
    bool parked; /* *parked*: it was seen off its CPU and has not run since, so it need not be read again */
    bool is_suspended; /* its last `stat` showed it stopped, by job control or a tracer, and so in no call */
    bool may_have_forked; /* it has run since its children were last listed */
    bool gone; /* it no longer exists */
};

void thread_init(struct os_thread *thread, struct os_process *process, pid_t tid);
void thread_find_inner_tid(struct os_thread *thread);
/* Returns the file's text, valid until the next call, or NULL. Sets `gone` if the thread no longer exists. */
const char *thread_read_file(struct os_thread *thread, enum thread_file which);
void thread_close_files(struct os_thread *thread, enum thread_file from);
/* Returns false once the thread has ended. Sets its process's `lost` if `stat` reveals an exec. */
bool thread_stat(struct os_thread *thread, struct proc_stat *stat);
/* Whether a signal set in `status` has the signal. `set` is the start of its line, such as "\nSigBlk:". */
bool thread_has_signal(struct os_thread *thread, const char *set, int signal);
/* Gives where a sleeping thread left user space. Returns false if it can run, or we may not read that. */
bool thread_sleeps_at(struct os_thread *thread, u64 *stack_pointer, u64 *program_counter);
