/* A process that we watch, and its threads. */
#pragma once
#include <time.h>

#include "counter.h"
#include "frames.h"
#include "labels.h"

#define MAX_INTERPRETERS 256
#define MAX_STATES 64
#define NO_PROCESSOR -1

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
    u64 modules;         /* sys.modules, as of that search */
    u64 modules_searched; /* the size of sys.modules, if the last search has settled the matter for that */
};

/* One PyThreadState. A thread has one for each interpreter that it has entered. */
struct state_link {
    u64 address, serial, interpreter, interpreter_id, gil;
};

enum task_file { SCHEDSTAT, SCHED, STAT, STATUS, CHILDREN, SYSCALL, TASK_FILES };

/* The scheduler's counters of a thread, as far as this kernel shows them: see scheduler.h. */
struct scheduling {
    u64 runtime, arrivals, departures, preemptions, migrations;
    u64 left_at;            /* its processor, by that processor's own clock */
    u64 latest_run;         /* its run time between the last two looks, if it arrived only once */
    u64 displaced_at;       /* the time of our last wake that took its processor */
    u64 runtime_before, preemptions_before; /* at the first of two looks */
    u64 lost_arrivals;      /* at least so many are missing from `arrivals` */
    u64 counted_at, runtime_at_count; /* when `departures` was last read */
    u64 doubtful_until;     /* more arrivals may have been lost while we did not look */
    u32 odd_looks;          /* in a row at which it seemed to wait, though it had hardly left its CPU */
    int processor;
    bool is_stale;          /* it has run since more than `runtime` and `arrivals` was read */
    bool is_realtime;
};

struct thread {
    struct target *target;
    pid_t tid, inner_tid; /* in our PID namespace, and in the target's */
    int files[TASK_FILES];

    struct scheduling scheduling;
    u64 runtime_reported;                    /* to the parent */
    u64 runtime_credited, departures_credited; /* to a seat */
    u64 active_at;
    u64 visited_in;  /* the number of the tick or, in wall mode, of the period */
    bool hot;        /* looked at on every tick */
    bool parked;     /* seen off its CPU, and has not run since */
    bool may_have_forked;
    bool stopping;   /* a stop was asked for and has not arrived */
    bool was_in_python; /* just before that */
    bool gone;
    u32 failures;    /* to read it outside Python without a stop, fading */

    u64 pthread;
    struct state_link *states; /* innermost first */
    u32 state_count;
    struct buffer recipe;
    struct { u64 slot, hash, until; } known_name;
    struct buffer name;  /* the last that `threading` had for it */
    char kernel_name[16];
    char stand_in[16]; /* its name until `threading` has one */
    bool has_nameless_samples;

    /* Wall mode: the last sample stands for every tick from `since_tick` until the next. */
    struct sample standing;
    bool has_standing;
    u64 since_tick;

    struct counter counter;
    bool is_traced, was_armed;
};

struct threads {
    struct thread **items;
    u32 count, capacity;
};

/* CPU time, in nanoseconds: see accounts.h. */
struct account {
    u64 own, own_reported;
    u64 reaped, reaped_explained;
    u64 read_at, own_at_stat;
    pid_t parent;
    bool ignores_children, has_ended;
};

/* See endings.h. */
struct ending {
    bool is_python; /* it has had a layout, and has not called exec since */
    bool is_fork, has_pidfd;
    int pidfd;
    u64 doubted_until; /* a new fork may be about to call exec */
};

struct target {
    pid_t pid;
    int directory; /* /proc/PID/task: it stays this process's, whoever gets the PID next */
    clockid_t clock;
    char name[16];
    bool is_descendant; /* of the process that the user named */
    bool has_schedstat, has_sched, has_switches;
    struct account account;
    struct ending ending;

    /* Only a Python process has these, and only until it exits or calls exec. */
    bool has_layout, lost;
    bool was_python, was_fork; /* when it lost its layout without an exec */
    struct memory memory;
    struct layout layout;
    int maps; /* reads as empty once the process has replaced its image */
    u64 stack_start, vector; /* each tells its program from the next: see target.c */
    u64 confirmed_at;        /* see target_confirm */
    bool namespaced;
    struct interpreter *interpreters;
    u32 interpreter_count;
    struct buffer recipe;
    struct hamt_types hamt_types;

    struct threads threads; /* by tid */
    struct threads hot;
    u64 accounted; /* the CPU time that the threads we looked at explain */
    u64 searched_cpu; /* its clock, when we last looked for a displaced thread in it */
    bool was_displaced; /* one was found then */
    u64 visited_in;     /* the tick that last took it as dormant */
    u64 scanned_at, clock_read_at;
    u64 gil_switches;
    bool others_may_run; /* the GIL has changed hands since the clock was read, or there is none */
    bool is_unexplained;
    bool is_gil_kept; /* a sample has found it with the thread that had it at the last refresh, and no other since */
    u64 refreshed_at, gil_seen_at;
    u32 quiet_ticks; /* in a row, at which every thread was parked */
    u64 quiet_cpu, quiet_cpu_at, active_at;
    u64 code_generation, code_check; /* see runtime_read */
    struct { struct buffer listed; u64 distrusted_until; u32 failures; } settled; /* see settled.h */

    u64 ticks, counted_period; /* `ticks` counts periods, and this is the number of the latest */
    u64 batch_first_tick, batch_start, stalled_before;
    struct buffer samples;
    u32 late_samples;
    u32 failures; /* the latest of any thread: a new one starts from these */
    struct buffer greenlet_pages; /* the addresses of pages on which the parent has seen one */
    u64 tasks_sampled_at, tasks_due_at;
    struct holds { u32 long_ones, doublings, most_doublings, skipped_ticks; u64 since; } holds; /* see holds.h */

    struct event event;
    bool has_own_sigurg;
    u64 events; /* counted by threads that have gone since the last batch */
    struct buffer families; /* descriptors: quiet counters miss a thread until we find it, and these do not */
    u64 events_reported;
};

/* target.c */
/* Each fails with an errno. */
bool target_open(struct target *target);
bool target_open_memory(struct target *target);
void target_forget_memory(struct target *target);
void target_close(struct target *target);
void target_forget_ending(struct target *target);
bool target_has_same_image(const struct target *target);
/* The thread through which its memory was read has ended: goes on through another, if there is one. */
bool target_change_reader(struct target *target);
bool target_confirm(struct target *target);
/* Of all its threads. Once it is gone, the last that was known. */
u64 target_cpu(struct target *target);

/* threads.c */
void threads_list(struct target *target);
void threads_sweep(struct target *target);
struct thread *thread_numbered(struct target *target, pid_t tid);
struct thread *thread_if_any(struct target *target, pid_t tid);
struct thread *thread_inside(struct target *target, pid_t inner_tid);
void thread_find_inner_tid(struct thread *thread);
void thread_warm(struct thread *thread);

/* runtime.c: the interpreter's view */
struct reading {
    struct buffer labels, name, locals;
    bool holds_gil, in_python, waits_for_gil;
    bool has_borrowed; /* frames of a state that any thread may run */
    bool is_finalizing; /* if it has no frames */
    u64 gil_switches; /* if it holds the GIL */
    struct stack stack;
};
void runtime_refresh(struct target *target);
/* As of the last refresh. */
bool runtime_had_gil(const struct thread *thread);
bool runtime_gil_is_untouched(const struct target *target);
/* A reading was not of one moment, so what it learned of code may be wrong. */
void runtime_doubt_code(struct target *target);
/* The thread ran during a reading that took it to be still. Nothing that the reading learned may mislead the next. */
void runtime_disown_reading(struct target *target);
bool runtime_is_in_python(const struct thread *thread);
bool runtime_read(struct thread *thread, enum motion motion, bool want_gil_wait, bool want_locals, struct reading *reading);
/* Without a hold. */
void runtime_read_name(struct thread *thread, struct buffer *out);
bool runtime_futex_is_gil(const struct thread *thread, u64 futex);
