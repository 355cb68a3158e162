/* What the helper keeps of one process that it watches. */
#pragma once
#include "settings.h"
#include "thread.h"
#include "walk/context.h"

struct interpreter {
    u64 address, id, gil;
    u64 newest; /* every thread state up to this serial has been met */
    u64 unbound_since; /* since when a newer one has been waiting for its thread */
    u64 first_state;
    bool is_locked; /* its GIL, when we last looked */
    u64 holder; /* the thread state last seen with the GIL... */
    pid_t holder_tid; /* ...and its thread */
    u64 running_threads; /* threading._active */
    u64 next_name_search;
    u64 modules; /* sys.modules, as of that search */
    u64 modules_searched; /* the size of sys.modules, if the last search has settled the matter for that */
};

/* See endings.h. */
struct ending {
    bool is_python; /* it has had a layout, and has not called exec since */
    bool is_fork, has_pidfd;
    int pidfd;
    u64 doubted_until; /* a new fork may be about to call exec */
};

struct target {
    struct os_process os;
    struct ending ending;

    /* Only a Python process has these, and only until it exits or calls exec. */
    bool has_layout;
    bool was_python, was_fork; /* when it lost its layout without an exec */
    struct layout layout;
    struct interpreter *interpreters;
    u32 interpreter_count;
    struct buffer prefetch;
    struct hamt_types hamt_types;

    struct threads threads; /* by tid */
    struct threads hot;
    u64 searched_cpu; /* its clock, when we last looked for a displaced thread in it */
    bool was_displaced; /* one was found then */
    u64 visited_in; /* the tick that last took it as dormant */
    u64 scanned_at, clock_read_at;
    u64 gil_switches;
    bool others_may_run; /* the GIL has changed hands since the clock was read, or there is none */
    bool is_unexplained;
    bool is_gil_kept; /* a sample has found it with the thread that had it at the last refresh, and no other since */
    u64 refreshed_at, gil_seen_at;
    u32 idle_ticks; /* in a row, at which every thread was parked */
    u64 idle_cpu, idle_cpu_at, active_at;
    u64 code_generation, code_check; /* see runtime_read */
    struct {
        struct buffer listed;
        u64 distrusted_until;
        u32 failures;
    } settled; /* see settled.h */

    u64 ticks, counted_period; /* `ticks` counts periods, and this is the number of the latest */
    u64 batch_first_tick, batch_start, stalled_before;
    struct buffer samples;
    u32 late_samples;
    u32 penalty; /* the latest of any thread: a new one starts from these */
    struct buffer greenlet_pages; /* the addresses of pages on which the parent has seen one */
    u64 tasks_sampled_at, tasks_due_at;
    struct holds {
        u32 long_ones, doublings, most_doublings, skipped_ticks;
        u64 since;
    } holds; /* see holds.h */

    struct event event;
    bool has_own_sigurg;
    u64 events; /* counted by threads that have gone since the last batch */
    struct buffer inherited_counters; /* descriptors: quiet counters miss a thread until we find it, and these do not */
    u64 events_reported;
};
