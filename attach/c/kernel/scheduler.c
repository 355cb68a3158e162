#include "scheduler.h"

#include <sched.h>
#include <string.h>

#include "wake.h"

#define SWITCH_COST (50 * MICROSECOND) /* about how much of our sleep goes to switching away from us and back */
#define LONG_SLEEP (2 * SWITCH_COST)
#define JITTER (5 * MICROSECOND) /* how much the delay varies between a switch to us and our read of the clock */
#define FEW_SWITCHES 20 /* with fewer context switches than this between two looks, no lost arrival is suspected */
#define DOUBT_PERIOD (30 * MILLISECOND) /* three of the slowest kernel ticks, which update a running thread */
#define RUNTIME "\nse.sum_exec_runtime"

void scheduler_detect(struct os_process *process) {
    struct os_thread leader;
    thread_init(&leader, process, process->pid);
    const char *text = thread_read_file(&leader, SCHED);
    process->has_sched = text && strstr(text, RUNTIME) && kernel_has_sched();
    bool may_be_unborn = process->has_sched ? !procfs_number(text, RUNTIME) : process->is_descendant;
    text = thread_read_file(&leader, SCHEDSTAT);
    process->has_schedstat = text && kernel_has_schedstat() && (may_be_unborn || strcmp(text, "0 0 0\n"));
    process->has_switches = process->has_sched || process->has_schedstat || kernel_has_switches();
    thread_close_files(&leader, SCHEDSTAT);
}

static void note_runtime(struct os_thread *thread, u64 runtime) {
    struct scheduling *seen = &thread->scheduling;
    if (runtime < seen->runtime) /* the id is another thread's now: a caller of exec takes its leader's */
        thread->runtime_reported = thread->runtime_credited = seen->runtime = runtime;
    thread->process->accounted += runtime - seen->runtime;
    seen->runtime = runtime;
}

static bool is_runnable(struct os_thread *thread) {
    struct proc_stat stat;
    return thread_stat(thread, &stat) && stat.state == 'R';
}

void thread_forget_lost_arrivals(struct os_thread *thread) {
    thread->scheduling.lost_arrivals = thread->scheduling.counted_at = 0;
}

/* A thread has as many arrivals as departures, and one more while it is on a CPU. If it seems to wait at two looks in a
 * row, though it has hardly left its CPU, we assume that it is on it. If that was wrong, a later look shows an arrival
 * too many. Arrivals are read again before any counts as lost, as the thread may have come and gone. */
static void find_lost_arrivals(struct os_thread *thread, u64 new_departures) {
    struct scheduling *seen = &thread->scheduling;
    u64 time = now(), elapsed = time - seen->counted_at, ran = seen->runtime - seen->runtime_at_count;
    seen->lost_arrivals = MIN(seen->lost_arrivals, seen->departures + 1 - MIN(seen->arrivals, seen->departures + 1));
    bool seems_to_wait = seen->arrivals + seen->lost_arrivals <= seen->departures && seen->processor != sched_getcpu();
    bool has_hardly_left = ran && (!new_departures || ran > elapsed - elapsed / 16);
    seen->odd_looks = seems_to_wait && has_hardly_left && is_runnable(thread) ? seen->odd_looks + 1 : 0;
    u64 least = seen->departures + (seen->odd_looks >= 2);
    const char *text = least > seen->arrivals + seen->lost_arrivals ? thread_read_file(thread, SCHEDSTAT) : NULL;
    if (text)
        seen->lost_arrivals = MAX(seen->lost_arrivals, least - MIN(least, procfs_schedstat(text).arrivals));
    if (new_departures >= FEW_SWITCHES && elapsed > SECOND && is_runnable(thread))
        seen->doubtful_until = time + DOUBT_PERIOD;
    seen->counted_at = time;
    seen->runtime_at_count = seen->runtime;
}

/* Reads departures from `sched`, or else `status`. The processor is in `stat`, which is read only after a migration. */
static bool read_departures(struct os_thread *thread) {
    struct scheduling *seen = &thread->scheduling;
    const struct os_process *process = thread->process;
    const char *text = thread_read_file(thread, process->has_sched ? SCHED : STATUS);
    u64 migrations = seen->migrations + 1, departures = seen->departures;
    if (text && process->has_sched) {
        seen->left_at = procfs_number(text, "\nse.exec_start");
        seen->departures = procfs_number(text, "\nnr_switches");
        migrations = procfs_number(text, "\nse.nr_migrations");
        if (!process->has_schedstat)
            note_runtime(thread, procfs_number(text, RUNTIME));
    } else if (text) {
        seen->preemptions = procfs_number(text, "\nnonvoluntary_ctxt_switches:");
        seen->departures = procfs_number(text, "\nvoluntary_ctxt_switches:") + seen->preemptions;
    }
    if ((process->has_sched || process->has_schedstat) &&
        (migrations != seen->migrations || seen->processor == NO_PROCESSOR))
        thread_stat(thread, &(struct proc_stat){0});
    if (text && process->has_schedstat)
        find_lost_arrivals(thread, seen->departures - departures);
    seen->migrations = migrations;
    seen->is_stale = false;
    return !thread->gone;
}

/* The run time lags by up to a kernel tick, but arrivals rise the moment a thread gets a CPU. So does `left_at`, which
 * the kernel also sets on arrival. With neither, any runnable thread of another processor may have arrived. */
static bool counters_have_moved(struct os_thread *thread) {
    struct scheduling *seen = &thread->scheduling, before = *seen;
    const struct os_process *process = thread->process;
    if (process->has_schedstat) {
        const char *text = thread_read_file(thread, SCHEDSTAT);
        if (text) {
            struct schedstat counts = procfs_schedstat(text);
            note_runtime(thread, counts.runtime);
            seen->arrivals = counts.arrivals;
        }
        bool have_moved = !text || seen->runtime != before.runtime || seen->arrivals != before.arrivals;
        seen->latest_run = seen->arrivals == before.arrivals + 1 ? seen->runtime - before.runtime : 0;
        seen->is_stale |= have_moved || seen->processor == NO_PROCESSOR;
        return have_moved;
    }
    bool may_run = !process->has_sched && is_runnable(thread) && seen->processor != sched_getcpu();
    return !process->has_switches || !read_departures(thread) || may_run || seen->left_at != before.left_at ||
           seen->departures != before.departures;
}

bool thread_has_run(struct os_thread *thread) {
    bool has_run = counters_have_moved(thread);
    if (has_run && !thread->gone) {
        thread->parked = false;
        thread->may_have_forked = true;
        thread->active_at = thread->active_at ? now() : 1; /* a first look says nothing of when it ran */
    }
    return has_run;
}

/* Where the kernel shows no run time for a thread, its process's CPU clock is the best substitute. */
static u64 runtime_of(struct os_thread *thread) {
    return thread->process->has_schedstat ? thread->scheduling.runtime : process_cpu(thread->process);
}

/* Whether the thread has run for all the time that we slept since the first look, less the cost of our context
 * switches. That cost is estimated from the smallest shortfalls that we see. */
static bool ran_throughout(struct os_thread *thread) {
    static u64 switch_cost = SWITCH_COST;
    u64 shortfall = wake_slept() - MIN(wake_slept(), runtime_of(thread) - thread->scheduling.runtime_before);
    switch_cost += shortfall < switch_cost ? -(switch_cost / 8) : switch_cost / 64 + 1;
    return shortfall < MIN(3 * switch_cost / 2, wake_slept() / 2);
}

void thread_note_first_look(struct os_thread *thread) {
    struct scheduling *seen = &thread->scheduling;
    thread_has_run(thread);
    if (seen->is_stale)
        read_departures(thread);
    seen->runtime_before = runtime_of(thread);
    seen->preemptions_before = seen->preemptions;
}

/* Recognises a displaced thread without `sched`, the costliest file, in two cases. We displaced it at our last wake,
 * and in one run it has had all the time since that we did not use. Or it ran for about as long as we slept, and `stat`
 * shows it runnable on our processor. */
static bool ran_while_we_slept(struct os_thread *thread) {
    const struct scheduling *seen = &thread->scheduling;
    if (wake_slept() <= LONG_SLEEP)
        return false;
    u64 left = wake_left_to_others(seen->displaced_at);
    if (left && seen->latest_run + JITTER > left && seen->latest_run < left + JITTER)
        return true;
    return seen->latest_run + SWITCH_COST > wake_slept() && is_runnable(thread) && seen->processor == sched_getcpu();
}

static bool was_displaced(struct os_thread *thread) {
    struct scheduling *seen = &thread->scheduling;
    const struct os_process *process = thread->process;
    if (ran_while_we_slept(thread)) {
        seen->departures = seen->arrivals + seen->lost_arrivals;
        seen->is_stale = false;
        return true;
    }
    if (!process->has_switches || thread->parked || (seen->is_stale && !read_departures(thread)) ||
        seen->processor != sched_getcpu())
        return false;
    if (process->has_sched)
        return wake_has_displaced(seen->left_at) && (!wake_is_late() || is_runnable(thread));
    return seen->preemptions > seen->preemptions_before && is_runnable(thread) && ran_throughout(thread);
}

bool thread_was_displaced(struct os_thread *thread) {
    bool was = was_displaced(thread);
    if (was)
        thread->scheduling.displaced_at = wake_time();
    return was;
}

enum whereabouts thread_whereabouts(struct os_thread *thread) {
    struct scheduling *seen = &thread->scheduling;
    const struct os_process *process = thread->process;
    if (thread->gone || (seen->is_stale && !read_departures(thread)))
        return NOWHERE;
    if (process->has_switches && seen->processor == sched_getcpu())
        return OFF_CPU;
    if (!process->has_schedstat)
        return !thread->parked && is_runnable(thread) ? ON_ANOTHER_CPU : OFF_CPU;
    if (seen->arrivals + seen->lost_arrivals > seen->departures)
        return ON_ANOTHER_CPU;
    return now() < seen->doubtful_until && is_runnable(thread) ? PERHAPS_ON_CPU : OFF_CPU;
}
