#include "sample.h"

#include <sched.h>
#include <string.h>

#include "holds.h"
#include "names.h"
#include "passes.h"
#include "pending.h"
#include "privileges.h"
#include "procfs.h"
#include "scheduler.h"
#include "seat.h"
#include "tick.h"
#include "timer.h"

#define SPIN (60 * MICROSECOND) /* a thread on another CPU stops sooner than we could sleep and wake */
#define ATTEMPTS 3
#define FAILURE_COST 20

static void emit(struct thread *thread, const struct sample *sample)
{
    buffer_append(&thread->target->samples, sample, sizeof *sample);
}

/* A thread's tick may come before or after the main one, which counts the period. */
static void emit_standing(struct thread *thread, u64 until_tick)
{
    if (thread->has_standing) {
        thread->standing.count = until_tick - MIN(until_tick, thread->since_tick);
        if (thread->standing.count || thread->standing.hold)
            emit(thread, &thread->standing);
        thread->standing.hold = 0;
    }
    thread->since_tick = MAX(thread->since_tick, until_tick);
}

static void retire_standing(struct thread *thread)
{
    emit_standing(thread, thread->target->ticks - (thread->target->counted_period == tick.period_number));
    thread->has_standing = false;
}

void sample_complete(struct thread *thread)
{
    emit_standing(thread, thread->target->ticks);
    names_fill_in(thread);
}

void sample_forget(struct thread *thread)
{
    pending_abandon_thread(thread);
    retire_standing(thread);
    names_fill_in(thread);
}

static struct sample blank_sample(const struct thread *thread, u64 hold)
{
    return (struct sample){.time = now(), .tid = thread->tid, .count = 1, .hold = MIN(hold, UINT32_MAX)};
}

static void drop(struct thread *thread, enum state state, enum drop cause, u64 hold)
{
    struct sample sample = blank_sample(thread, hold);
    sample.state = state;
    sample.drop = cause;
    sample.count = cause != KEPT;
    emit(thread, &sample);
}

static bool is_late(enum state state)
{
    return state == RUNNING && settings.mode != EVENTS && seat_may_mislead();
}

static void add(struct thread *thread, const struct sample *sample)
{
    thread->target->late_samples += is_late(sample->state);
    if (settings.mode == WALL && thread->target->has_layout) {
        thread->standing = *sample;
        thread->has_standing = true;
    } else {
        emit(thread, sample);
    }
}

static void keep(struct thread *thread, enum state state, u64 hold)
{
    struct target *target = thread->target;
    if (settings.mode == GIL && !reading->in_python) {
        drop(thread, state, KEPT, hold); /* no longer what we took it for: only the hold is reported */
        return;
    }
    struct sample sample = blank_sample(thread, hold);
    sample.stack = wire_stack(reading->stack.frames, reading->stack.depth, reading->stack.truncated);
    sample.labels = wire_values(&reading->labels);
    sample.name = names_number(thread, &reading->name);
    sample.locals = wire_values(&reading->locals);
    sample.state = reading->waits_for_gil && state != RUNNING ? WAITING_FOR_GIL : state;
    sample.holds_gil = reading->holds_gil;
    sample.role = reading->is_finalizing ? SHUTTING_DOWN : thread->state_count ? PYTHON_THREAD : NATIVE_THREAD;
    if (reading->holds_gil && state == RUNNING && runtime_had_gil(thread) && reading->gil_switches == target->gil_switches) {
        target->is_gil_kept = true;
        target->gil_seen_at = sample.time;
    }
    add(thread, &sample);
}

void sample_report(struct thread *thread, enum drop fate, u64 hold, u64 weight)
{
    struct buffer *samples = &thread->target->samples;
    fate == KEPT ? keep(thread, RUNNING, hold) : drop(thread, RUNNING, fate, hold);
    if (weight)
        ((struct sample *)(samples->data + samples->size))[-1].weight = weight;
}

/* Takes a running thread that has no memory for us to read: its process is not a Python that we know, or it is
 * on its way out, or in the middle of an exec. Returns false for any other. */
static bool keep_unread(struct thread *thread)
{
    struct target *target = thread->target;
    struct task_stat stat = {0};
    bool is_there = thread_stat(thread, &stat), is_leaving = !is_there || stat.is_exiting;
    if (target->has_layout && !target->lost && !is_leaving && stat.stack_start == target->stack_start)
        return false;
    bool was_python = target->has_layout || (target->was_python && (!is_there || stat.is_fork == target->was_fork));
    struct sample sample = blank_sample(thread, 0);
    sample.role = !was_python || !is_leaving ? UNREAD : thread->tid == target->pid ? SHUTTING_DOWN : NATIVE_THREAD;
    sample.name = sample.role == UNREAD ? 0 : names_number(thread, &(struct buffer){0});
    if (settings.mode != GIL && !settings.once)
        emit(thread, &sample);
    return true;
}

static void conclude(struct thread *thread, bool whole, enum state state, enum drop cause, u64 hold)
{
    if (whole && target_confirm(thread->target))
        keep(thread, state, hold);
    else if (state != RUNNING || !keep_unread(thread))
        drop(thread, state, cause, hold);
}

/* Copies, releases, and only then makes a sample of the copy. */
enum outcome sample_stopped(struct stop *stop, struct thread *thread)
{
    bool wanted = thread && !(stop->in_sleep && settings.mode == CPU);
    bool whole = wanted && read_stopped(thread);
    u64 hold = now() - stop->since;
    enum outcome outcome = stop_release(stop);
    if (!thread)
        return outcome;
    holds_note(thread->target, hold);
    /* A stop takes microseconds to arrive, unless the thread makes a system call first: then it lands there. */
    enum state state = stop->in_sleep ? BLOCKED : RUNNING;
    thread->target->late_samples += whole && thread->was_in_python && !reading->in_python && !is_late(state);
    if (!wanted || outcome == PENDING)
        drop(thread, RUNNING, KEPT, hold);
    else
        conclude(thread, whole, state, DROP_TORN, hold);
    return outcome;
}

static void stop_and_sample(struct thread *thread)
{
    struct stop stop = {.tid = thread->tid, .leader = thread->target->pid};
    enum outcome outcome = stop_request(&stop, thread->scheduling.processor == sched_getcpu() ? 0 : SPIN, pending_exist());
    if (outcome == REFUSED)
        conclude(thread, false, RUNNING, DROP_REFUSED, 0);
    if (outcome == PENDING)
        pending_add(&stop, thread);
    if (outcome == STOPPED && sample_stopped(&stop, stop.tid == thread->tid ? thread : NULL) == PENDING)
        pending_add(&stop, NULL);
}

/* A stop can cut a long system call short, so a thread that runs outside Python is spared it where
 * possible. But when its call ends under our passes, the stop that follows charges the code after
 * the call. So a thread is spared only while that happens to less than one sample in twenty. */
static bool read_sparing_a_stop(struct thread *thread)
{
    thread->failures -= thread->failures > 0;
    bool tried = thread->failures <= 2 * FAILURE_COST, whole = tried && read_outside_python(thread);
    if (tried && !whole)
        thread->failures += FAILURE_COST;
    thread->target->failures = thread->failures;
    return whole;
}

/* A thread that is off its CPU is as still as a stopped one, unless it gets a CPU meanwhile. Its counters, which
 * were read when it was found there, tell. Returns false if it did. `held_since` is 0 unless it waits for us. */
static bool take_while_off_cpu(struct thread *thread, enum state state, u64 held_since)
{
    if (!thread->target->has_switches)
        return false;
    bool whole = read_stopped(thread);
    u64 time = now();
    if (thread_has_run(thread)) {
        runtime_disown_reading(thread->target);
        return false;
    }
    thread->target->confirmed_at = time;
    u64 hold = held_since && !settings.nonblocking ? seat_kept_since(held_since) : 0;
    if (hold)
        holds_note(thread->target, hold);
    if (whole && state == BLOCKED && settings.mode == WALL && thread->target->layout.pthread_cleanup == ABSENT)
        reading->waits_for_gil = runtime_futex_is_gil(thread, thread_futex(thread));
    conclude(thread, whole, state, DROP_TORN, hold);
    thread->parked = whole && state != RUNNING;
    return true;
}

/* Displacing a thread does it less harm than a stop, so a stop is for where we cannot. */
static bool go_to(struct thread *thread)
{
    const struct scheduling *seen = &thread->scheduling;
    return thread->target->has_switches && !seen->is_realtime
        && (seat_is_open(seen->processor) || !privileges_allow_stop(thread)) && seat_take(seen->processor);
}

/* It ran at the tick's instant, and may be running now. */
static void catch(struct thread *thread, int attempts)
{
    while (attempts-- && go_to(thread)) {
        u64 arrived = now();
        struct scheduling before = thread->scheduling;
        thread_has_run(thread);
        enum whereabouts whereabouts = thread_whereabouts(thread);
        bool is_caught = thread->target->has_sched ? thread_was_displaced(thread) && !seat_is_late()
                                                   : thread->scheduling.preemptions > before.preemptions;
        if (whereabouts == NOWHERE || (settings.mode == CPU && whereabouts == OFF_CPU && !is_caught))
            return; /* where it has come to rest is not where it used a CPU */
        if (whereabouts == OFF_CPU && take_while_off_cpu(thread, RUNNING, is_caught ? arrived : 0))
            return;
        thread_whereabouts(thread);
    }
    thread->was_in_python = runtime_is_in_python(thread);
    if (!thread->was_in_python && read_sparing_a_stop(thread))
        conclude(thread, true, RUNNING, DROP_TORN, 0);
    else if (privileges_allow_stop(thread))
        stop_and_sample(thread);
    else
        conclude(thread, false, RUNNING, DROP_OUT_OF_REACH, 0);
}

static void take_moving(struct thread *thread, int attempts)
{
    if (settings.nonblocking || !(thread->state_count || thread->pthread)) /* it has never run Python */
        conclude(thread, read_on_the_move(thread), RUNNING, DROP_UNSTEADY, 0);
    else
        catch(thread, attempts);
}

/* Returns false if there is nothing more to do for this running thread. */
static bool begin_running(struct thread *thread)
{
    if (thread->stopping)
        return false;
    retire_standing(thread);
    seat_note_sample();
    thread->active_at = tick.time;
    if (!thread->gone && thread->target->has_switches) /* its counters have just been read, through the directory */
        thread->target->confirmed_at = MAX(thread->target->confirmed_at, tick.time);
    return (thread->target->has_layout && !thread->target->lost) || !keep_unread(thread);
}

void sample_displaced(struct thread *thread)
{
    if (!begin_running(thread) || take_while_off_cpu(thread, RUNNING, tick.time))
        return;
    /* We have lost the processor, or it has been moved. A stop holds it whatever the scheduler does. */
    thread_whereabouts(thread);
    take_moving(thread, privileges_allow_stop(thread) && thread->scheduling.processor == sched_getcpu() ? 0 : ATTEMPTS);
}

void sample_on_another_cpu(struct thread *thread)
{
    if (begin_running(thread))
        take_moving(thread, ATTEMPTS);
}

/* A wake-up moves no counter, so `stat` is read for a thread that has been at work lately. */
static bool is_as_it_stands(struct thread *thread)
{
    struct task_stat stat;
    return thread->parked && settings.mode == WALL
        && (!thread->has_standing || thread->standing.state == WAITING_FOR_CPU || tick.time > thread->active_at + COOL_AFTER
            || (thread_stat(thread, &stat) && stat.state != 'R'));
}

void sample_off_cpu(struct thread *thread)
{
    if (settings.mode == CPU || !thread->target->has_layout)
        thread->parked = true;
    if (settings.mode == CPU || !thread->target->has_layout || is_as_it_stands(thread))
        return;
    struct task_stat stat;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        bool is_there = thread_stat(thread, &stat);
        /* A thread in uninterruptible sleep stops only when it wakes. Until then it is a sleeper. */
        if (thread->stopping && is_there && (stat.state == 'R' || stat.state == 't'))
            return;
        pending_abandon_thread(thread);
        retire_standing(thread);
        if (!is_there || !thread->state_count) {
            thread->parked = true;
            return;
        }
        enum state state = stat.state == 'R' ? WAITING_FOR_CPU : BLOCKED;
        if (take_while_off_cpu(thread, state, 0))
            return;
        if (!thread->target->has_switches && state == BLOCKED && read_outside_python(thread)) {
            conclude(thread, true, state, DROP_TORN, 0);
            return;
        }
        if (thread_whereabouts(thread) == ON_ANOTHER_CPU) {
            sample_on_another_cpu(thread);
            return;
        }
    }
    if (thread_stat(thread, &stat) && stat.state == 'R') /* it takes the processor from us in every reading */
        take_moving(thread, 0);
    else
        drop(thread, BLOCKED, DROP_UNSTEADY, 0);
}
