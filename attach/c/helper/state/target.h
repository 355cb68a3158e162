/* The helper's state for one *target*: a process that it watches. */
#pragma once
#include "settings.h"
#include "thread.h"
#include "walk/context.h"
#include "walk/unwind/images.h"

struct interpreter {
    u64 address, id, gil; /* `gil` is the address of its GIL */
    u64 newest; /* every thread state up to this serial has been dealt with */
    u64 unbound_since; /* since when a newer state has had no known thread; 0 if there is none */
    u64 first_state; /* the address of its first thread state: see runtime_state_is_shared */
    bool is_locked; /* its GIL was held at the last refresh */
    u64 holder; /* the thread state that last took the GIL */
    pid_t holder_tid; /* the thread of that state, or 0 */
    u64 running_threads; /* threading._active */
    u64 next_name_search; /* when to search sys.modules again for `running_threads` */
    u64 modules; /* sys.modules, as of that search */
    u64 modules_searched; /* the size of sys.modules at the last conclusive search; no other is made at that size */
};

/* What is needed to report how the process ends: see helper/endings.h. */
struct ending {
    bool is_python; /* it has had a layout, and has not called exec since */
    bool is_fork, has_pidfd;
    int pidfd;
    u64 doubted_until; /* until then a new fork may be about to call exec; 0 once that is decided */
};

struct target {
    struct os_process os;
    struct ending ending;

    /* Only a Python process has a layout and what follows from it, and only until it exits or calls exec. */
    bool has_layout;
    bool was_python; /* if it has no layout: it lost that by exiting, or is a fork of a Python process */
    bool was_fork; /* `is_fork` in its `stat` at that time, which a later exec would clear */
    struct layout layout;
    struct interpreter *interpreters;
    u32 interpreter_count;
    struct buffer prefetch; /* the prefetch list of runtime_refresh */
    struct hamt_types hamt_types;
    struct {
        struct space space;
        u64 listed_at, pause; /* when its mappings were last listed, and how long to wait before doing so again */
    } code; /* only for native frames */

    struct threads threads; /* sorted by tid */
    struct threads hot;
    struct threads waiters; /* has each thread whose last sample waits for the GIL, or for a lock with a holder */
    u64 wants_locks_until; /* until then each reading looks for the locks that its thread holds */
    u64 searched_cpu; /* its CPU clock when it was last searched for a displaced thread */
    bool was_displaced; /* the last search found one */
    u64 visited_in; /* the number of the tick that last handled it as dormant */
    u64 scanned_at; /* when all its threads were last listed and looked at */
    u64 clock_read_at; /* when a tick last read its CPU clock to decide on a scan */
    u64 gil_switches; /* how often its GILs had changed hands, as of the last refresh */
    bool others_may_run; /* the GIL has changed hands since the clock was read, or the build is free-threaded */
    bool is_unexplained; /* its CPU clock is ahead of the run times that we have read, so a scan is due */
    bool is_gil_kept; /* a sample has shown that the GIL has not changed hands since the last refresh */
    u64 refreshed_at; /* the time of the last runtime_refresh */
    u64 gil_seen_at; /* the time of the last refresh or sample that showed who holds the GIL */
    u32 idle_ticks; /* consecutive ticks at which every hot thread was parked: see helper/dormant.h */
    u64 idle_cpu, idle_cpu_at; /* its CPU clock as dormant.c last read it, and when that was */
    u64 active_at; /* when it was last found not to be idle */
    u64 code_generation, code_check; /* see code_check_for in python/reading.c */
    struct {
        struct buffer listed; /* u32: the numbers of the code for the next audit */
        u64 distrusted_until; /* nothing counts as settled until then */
        u32 failures; /* how many audits have failed */
    } settled; /* see samples/settled.h */

    u64 ticks; /* in how many periods it has been sampled */
    u64 counted_period; /* the number of the latest period that the main tick has counted for it */
    u64 batch_first_tick, batch_start, stalled_before; /* `ticks`, the time and timer_stalled() as the batch began */
    struct buffer samples; /* the batch so far: an array of struct sample */
    u32 late_samples; /* how many of those may not show the tick's instant */
    u32 penalty; /* the latest `penalty` of any of its threads, with which a new thread starts */
    struct buffer greenlet_pages; /* the addresses of the pages on which the profiler has found a greenlet */
    u64 tasks_sampled_at, tasks_due_at; /* when suspended tasks were last sampled, and may be next */
    struct holds {
        u32 long_ones; /* recent holds that exceeded --max-hold */
        u32 doublings; /* how many times its period is doubled at present */
        u32 most_doublings, skipped_ticks; /* in this batch */
        u64 since; /* the last change of rate, or when `long_ones` was last reset */
    } holds; /* see samples/holds.h */

    struct event event; /* the perf event to sample: see samples/perf.h */
    bool has_own_sigurg; /* it has a handler for SIGURG, so its counters must not send that signal */
    u64 events; /* perf events, not yet sent, from counters that have been closed */
    struct buffer inherited_counters; /* descriptors: unlike quiet counters, these count threads not yet found */
    u64 events_reported; /* how much of the inherited counters' total has been sent */
};
