#include "perf.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "catch.h"
#include "helper/python/interpreters.h"
#include "helper/python/passes.h"
#include "helper/state/targets.h"
#include "helper/state/threads.h"
#include "kernel/calls.h"
#include "kernel/launch.h"
#include "kernel/scheduler.h"
#include "native.h"
#include "samples.h"

#define WINDOW (50 * MILLISECOND)
#define BUSY_SHARE 10 /* one part in this many of our time may go to overflows */
#define HIDDEN_COST (10 * MICROSECOND) /* an overflow's cost to its thread: interrupt, signal and waiting for us */
#define MAX_MEAN (1ull << 40)
#define SERVED_AT_ONCE 64
#define LISTING_PAUSE (20 * MICROSECOND) /* between two listings of a target's threads, per thread */

static int quiet_counters = -1;
static bool has_traced;
static u64 slowdown = 1, window_start, window_busy;

static u64 mean(void) {
    return MIN(settings.every * slowdown, MAX_MEAN);
}

static u64 own_cpu(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* While overflows take too much time, the mean period doubles, and afterwards it halves again. Their cost is measured
 * in our CPU time, because the thread that we release often preempts us. */
static void throttle(u64 busy) {
    u64 time = now(), elapsed = time - window_start;
    /* A running estimate of the median cost, so that a rare stall of a virtual CPU does not lower the rate. */
    static u64 typical = 50 * MICROSECOND;
    if (busy) {
        typical += busy > typical ? typical / 16 : -(typical / 16);
        window_busy += typical;
    }
    if (window_busy > MAX(elapsed, WINDOW) / BUSY_SHARE)
        slowdown *= mean() < MAX_MEAN ? 2 : 1;
    else if (elapsed < WINDOW)
        return;
    else if (5 * BUSY_SHARE * window_busy < 2 * elapsed)
        slowdown -= slowdown / 2;
    window_start = time;
    window_busy = 0;
}

static void arm(struct thread *thread) {
    struct target *target = thread->target;
    bool is_quiet = target->event.is_quiet;
    thread->was_armed = true;
    if (!is_quiet && !thread->is_traced)
        has_traced |= thread->is_traced = stop_seize(thread->os.tid, has_traced);
    if ((is_quiet || thread->is_traced) && counter_open(&thread->counter, &target->event, thread->os.tid, mean())) {
        if (is_quiet && quiet_counters < 0)
            quiet_counters = epoll_create1(EPOLL_CLOEXEC);
        if (is_quiet)
            epoll_ctl(quiet_counters, EPOLL_CTL_ADD, thread->counter.file, &(struct epoll_event){EPOLLIN, {thread}});
    } else if (errno == ETIMEDOUT) {
        thread->was_armed = false;
    } else if (errno != ESRCH && thread_stat(&thread->os, &(struct proc_stat){0})) {
        sample_report(thread, DROP_REFUSED, 0, 0);
    }
}

static void disarm(struct thread *thread) {
    thread->target->events += counter_read(&thread->counter) - thread->counter.reported;
    counter_close(&thread->counter);
    thread->was_armed = false;
}

static void disarm_all(struct target *target) {
    for (u32 i = 0; i < target->threads.count; i++)
        disarm(target->threads.items[i]);
}

static void forget(struct thread *thread) {
    disarm(thread);
    sample_forget(thread);
    thread->os.gone = true;
}

void perf_tick(struct target *target) {
    u64 time = now();
    throttle(0);
    if (!target->has_layout)
        return;
    runtime_refresh(target);
    if (target->os.lost || !target->event.is_known || time < target->scanned_at + target->threads.count * LISTING_PAUSE)
        return;
    target->scanned_at = time;
    threads_list(target);
    for (u32 i = 0, is_first = !target->inherited_counters.size;
         is_first && target->event.is_quiet && i < target->threads.count; i++)
        buffer_append(&target->inherited_counters,
                      &(int){counter_open_inherited(&target->event, target->threads.items[i]->os.tid)}, sizeof(int));
    /* A target that handles SIGURG is left alone: it would get one of our signals if we died during a trap. */
    struct thread *first = thread_numbered(target, target->os.pid);
    target->has_own_sigurg |= !target->event.is_quiet && thread_has_signal(&first->os, "\nSigCgt:", SIGURG);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (thread->os.gone ||
            (!thread->counter.file && !thread->is_traced && !thread_stat(&thread->os, &(struct proc_stat){0})))
            forget(thread);
        else if (target->has_own_sigurg)
            disarm(thread);
        else if (!thread->was_armed && (target->event.is_quiet || !thread_has_signal(&thread->os, "\nSigBlk:", SIGURG)))
            arm(thread);
    }
    threads_sweep(target);
    target->ticks++;
}

u64 perf_counted(struct target *target) {
    u64 in_all = 0; /* read before the threads' own counters, so that it is never ahead of them */
    for (size_t at = 0; at < target->inherited_counters.size; at += sizeof(int))
        in_all += counter_read(&(struct counter){.file = *(int *)(target->inherited_counters.data + at)});
    u64 counted = target->events;
    target->events = 0;
    for (u32 i = 0; i < target->threads.count; i++) {
        struct counter *counter = &target->threads.items[i]->counter;
        u64 count = counter_read(counter);
        counted += count - counter->reported;
        counter->reported = count;
    }
    target->events_reported += counted;
    if (in_all > target->events_reported) {
        struct sample unwatched = {.time = now(), .events = in_all - target->events_reported, .drop = DROP_MOVED};
        buffer_append(&target->samples, &unwatched, sizeof unwatched);
        counted += unwatched.events;
        target->events_reported = in_all;
    }
    return counted;
}

void perf_end(struct target *target) {
    disarm_all(target);
    target->events = perf_counted(target);
    for (size_t at = 0; at < target->inherited_counters.size; at += sizeof(int))
        close(*(int *)(target->inherited_counters.data + at));
    target->inherited_counters.size = 0;
    /* New inherited counters start from 0, and the next batch will add `events` to this. */
    target->events_reported = -target->events;
}

bool perf_has_tracees(void) {
    return has_traced;
}

int perf_descriptor(void) {
    return quiet_counters;
}

static void sample_trapped(struct thread *thread, struct trap *trap) {
    struct counter *counter = &thread->counter;
    u64 began = own_cpu(), count = counter_read(counter), since = count - counter->armed_at;
    /* A hardware counter's interrupt always comes a little late. Any other is late only if SIGURG was blocked. */
    u64 missed = thread->target->event.type == PERF_TYPE_HARDWARE ? 0 : since - counter->period;
    if (since < counter->period) { /* the signal is from an earlier counter, which we have closed */
        stop_continue(trap);
        return;
    }
    runtime_refresh(thread->target);
    enum drop fate = missed || trap->was_blocked ? DROP_MOVED : passes_read_still(thread) ? DROP_KEPT : DROP_TORN;
    if (fate == DROP_KEPT && settings.native)
        native_capture_stopped(thread);
    u64 events = counter->mean + missed;
    counter->armed_at = count;
    counter_draw(counter, mean());
    u64 hold = now() - trap->since;
    stop_continue(trap);
    sample_report(thread, fate, hold, events);
    throttle(own_cpu() - began + HIDDEN_COST);
}

static struct thread *thread_for(pid_t tid) {
    for (u32 i = 0; i < target_count; i++) {
        struct thread *thread = thread_if_any(targets[i], tid);
        if (thread)
            return thread;
    }
    return NULL;
}

static void serve_trap(struct trap *trap, struct thread *thread, bool is_sampling) {
    if (trap->kind == TRAP_EXIT) {
        if (thread)
            forget(thread);
        launch_reap(trap->tid); /* its real parent is told of the exit only after the tracer has reaped it */
    } else if (!thread || !is_sampling || trap->kind == TRAP_EXEC || !thread->target->has_layout ||
               thread->target->has_own_sigurg) {
        if (thread) {
            thread->is_traced = false;
            if (trap->kind == TRAP_EXEC) {
                thread->target->os.lost = thread->target->has_layout;
                disarm_all(thread->target); /* the caller of exec may have changed its id, so all are closed */
            } else {
                disarm(thread);
            }
        }
        stop_let_go(trap);
    } else if (trap->kind == TRAP_OVERFLOW && thread->counter.file) {
        sample_trapped(thread, trap);
    } else {
        thread->is_traced = true;
        if (trap->kind == TRAP_BIRTH && !thread->counter.file)
            arm(thread);
        stop_continue(trap);
    }
}

static bool is_off_cpu(struct thread *thread) {
    thread_has_run(&thread->os);
    return thread_whereabouts(&thread->os) == OFF_CPU &&
           (!thread->target->os.has_switches || !thread_has_run(&thread->os));
}

static bool has_held_still(struct thread *thread, const struct overflow *overflow) {
    struct call call;
    bool is_there = thread->target->event.type == PERF_TYPE_TRACEPOINT
                        ? call_read(&thread->os, &call) && call.number == overflow->call
                        : is_off_cpu(thread);
    return is_there && counter_read(&thread->counter) == overflow->count;
}

/* The period cannot be set exactly while the thread may run, so a sample stands for the events since the last. */
static void sample_quietly(struct thread *thread) {
    struct counter *counter = &thread->counter;
    struct overflow overflow, next;
    if (!counter_next_overflow(counter, &overflow))
        return;
    u64 began = own_cpu();
    for (; counter_next_overflow(counter, &next); overflow = next) {
        sample_report(thread, DROP_MOVED, 0, overflow.count - counter->armed_at);
        counter->armed_at = overflow.count;
    }
    if (!thread->state_count)
        runtime_refresh(thread->target);
    bool whole = passes_read_still(thread);
    if (whole && settings.native)
        native_capture_sleeper(thread);
    bool held_still = has_held_still(thread, &overflow);
    if (!held_still)
        runtime_disown_reading(thread->target);
    if (held_still || counter->mean != mean())
        counter_draw(counter, mean());
    sample_report(thread,
                  !held_still ? DROP_MOVED
                  : whole     ? DROP_KEPT
                              : DROP_TORN,
                  0, overflow.count - counter->armed_at);
    counter->armed_at = overflow.count;
    throttle(own_cpu() - began + HIDDEN_COST);
}

bool perf_serve(bool is_sampling) {
    /* A counter polls as readable only once, and the loop's ppoll has used that up. So every ring is checked. */
    for (u32 i = 0; i < target_count && quiet_counters >= 0; i++)
        for (u32 j = 0; j < targets[i]->threads.count; j++)
            sample_quietly(targets[i]->threads.items[j]);
    struct epoll_event ready[SERVED_AT_ONCE];
    int waiting = quiet_counters < 0 ? 0 : epoll_wait(quiet_counters, ready, SERVED_AT_ONCE, 0);
    for (int i = 0; i < waiting; i++) {
        sample_quietly(ready[i].data.ptr);
        if (ready[i].events & EPOLLHUP)
            forget(ready[i].data.ptr);
    }
    struct trap trap;
    for (int served = 0; served < SERVED_AT_ONCE; served++) {
        if (!has_traced || !stop_next_trap(&trap))
            return false;
        serve_trap(&trap, thread_for(trap.tid), is_sampling);
    }
    return true;
}
