/* A process that we sample, and its threads. */
#pragma once
#include <time.h>

#include "counter.h"
#include "frames.h"
#include "labels.h"

#define MAX_INTERPRETERS 256
#define MAX_STATES 64

struct interpreter {
    u64 address, id, gil;
    u64 newest;          /* every thread state up to this serial has been met */
    u64 unbound_since;   /* since when a newer one has been waiting for its thread */
    u64 first_state;
    bool is_locked;      /* its GIL, when we last looked */
    u64 holder;          /* the thread state last seen with the GIL... */
    pid_t holder_tid;    /* ...and its thread */
    u64 running_threads; /* threading._active */
    u64 next_name_search;
};

/* One PyThreadState. A thread has one for each interpreter that it has entered. */
struct state_link {
    u64 address, serial, interpreter, interpreter_id, gil;
};

enum task_file { SCHEDSTAT, STAT, STATUS, SYSCALL, TASK_FILES };

struct thread {
    struct target *target;
    pid_t tid, inner_tid; /* in our PID namespace, and in the target's */
    int files[TASK_FILES];

    u64 runtime, switches_in, sleeps, preemptions; /* the kernel's counters */
    u64 active_at;
    struct { u64 at; int processor; } seen_running; /* see thread_stat_lately */
    bool hot;      /* visited on every tick */
    bool parked;   /* seen asleep, and has not run since */
    bool stopping; /* a stop was asked for and has not arrived */
    bool is_woken; /* and has yet to get a CPU, at the last look */
    bool gone;
    u32 lately_outside; /* for how many more samples it counts as one that leaves Python */
    u32 failures;       /* to read it there without a stop, fading */

    u64 pthread;
    struct state_link *states; /* innermost first */
    u32 state_count;
    struct buffer recipe;
    struct { u64 slot, hash, until; } known_name;

    /* Wall mode: the last sample stands for every tick from `since_tick` until the next. */
    struct sample standing;
    bool has_standing;
    u64 since_tick;
    u32 name;

    struct counter counter;
    bool is_traced, was_armed;
};

struct threads {
    struct thread **items;
    u32 count, capacity;
};

struct target {
    u32 id;
    struct memory memory;
    struct layout layout;
    int directory; /* /proc/PID/task: it stays this process's, whoever gets the PID next */
    int maps;      /* reads as empty once the process has replaced its image */
    clockid_t clock;
    u64 stack_start, confirmed_at; /* see target_confirm */
    bool namespaced, has_schedstat, lost;

    struct interpreter *interpreters;
    u32 interpreter_count;
    struct buffer recipe;
    struct hamt_types hamt_types;

    struct threads threads; /* by tid */
    struct threads hot;
    u64 accounted; /* the CPU time that the threads we looked at explain */
    u64 scanned_at, clock_read_at;
    u64 gil_switches;
    bool others_may_run; /* the GIL has changed hands since the clock was read, or there is none */
    bool is_unexplained;
    bool is_gil_kept; /* this tick has found it with the thread that had it at the last refresh, and no other since */
    u64 refreshed_at, gil_seen_at;
    u32 quiet_ticks; /* in a row, at which every thread was parked */
    u64 quiet_cpu, quiet_cpu_at, active_at;
    u64 code_generation, code_check; /* see runtime_read */

    u64 ticks, batch_first_tick, batch_start, batch_cpu;
    struct buffer samples;
    u32 failures; /* the latest of any thread: a new one starts from these */
    struct buffer greenlet_pages; /* the addresses of pages on which the parent has seen one */
    u64 tasks_sampled_at, tasks_due_at;
    u32 long_holds;
    u64 long_holds_since;
    bool stops_given_up;

    struct event event;
    u64 events; /* counted by threads that have gone since the last batch */
    struct buffer families; /* descriptors: quiet counters miss a thread until we find it, and these do not */
    u64 events_reported;
};

/* threads.c: the kernel's view */
struct task_stat {
    char state;
    int processor;
    char name[64];
};
bool target_open(struct target *target);
void target_close(struct target *target);
bool target_has_same_image(const struct target *target);
bool target_confirm(struct target *target);
u64 target_cpu(const struct target *target);
void threads_list(struct target *target);
void threads_sweep(struct target *target);
struct thread *thread_numbered(struct target *target, pid_t tid);
struct thread *thread_if_any(struct target *target, pid_t tid);
struct thread *thread_inside(struct target *target, pid_t inner_tid);
void thread_warm(struct thread *thread);
bool thread_has_run(struct thread *thread);
bool thread_stat(struct thread *thread, struct task_stat *stat);
bool thread_stat_lately(struct thread *thread, struct task_stat *stat, u64 time);
bool thread_is_using_cpu(struct thread *thread, bool on_our_processor);
bool thread_is_off_cpu(struct thread *thread);
bool thread_has_signal(struct thread *thread, const char *set, int signal);
long thread_call(struct thread *thread, u64 *first_argument);
u64 thread_futex(struct thread *thread);

/* runtime.c: the interpreter's view */
struct reading {
    struct buffer labels, name, locals;
    bool holds_gil, in_python, waits_for_gil;
    bool has_borrowed; /* frames of a state that any thread may run */
    u64 gil_switches; /* if it holds the GIL */
    struct stack stack;
};
void runtime_refresh(struct target *target);
/* As of the last refresh. */
bool runtime_had_gil(const struct thread *thread);
bool runtime_gil_is_untouched(const struct target *target);
/* A reading was not of one moment, so what it learned of code may be wrong. */
void runtime_doubt_code(struct target *target);
bool runtime_is_in_python(const struct thread *thread);
bool runtime_read(struct thread *thread, bool want_gil_wait, bool want_locals, struct reading *reading);
bool runtime_futex_is_gil(const struct thread *thread, u64 futex);
