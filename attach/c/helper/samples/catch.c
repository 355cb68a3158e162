#include "catch.h"

#include <sched.h>

#include "helper/python/passes.h"
#include "helper/state/timer.h"
#include "holds.h"
#include "kernel/affinity.h"
#include "kernel/privileges.h"
#include "kernel/scheduler.h"
#include "kernel/wake.h"
#include "names.h"
#include "native.h"
#include "pending.h"
#include "samples.h"
#include "waits.h"

#define SPIN (60 * MICROSECOND) /* a thread on another CPU stops sooner than we could sleep and wake */
#define ATTEMPTS 3
#define PENALTY 20

void sample_forget(struct thread *thread) {
    pending_abandon_thread(thread);
    sample_close_last(thread);
    names_fill_in(thread);
}

/* Returns false if the thread cannot be traced. */
static bool stop_and_sample(struct thread *thread, u64 spin) {
    struct stop stop = {.tid = thread->os.tid, .leader = thread->target->os.pid};
    enum outcome outcome = stop_request(&stop, &thread->os, spin, pending_exist());
    if (outcome == PENDING)
        pending_add(&stop, thread);
    if (outcome == STOPPED && sample_stopped(&stop, stop.tid == thread->os.tid ? thread : NULL) == PENDING)
        pending_add(&stop, NULL);
    return outcome != REFUSED;
}

/* A stop can cut a long system call short, so a thread that runs outside Python is read without one if possible. But if
 * its call ends during our passes, the stop that follows charges the code after the call. So `penalty` allows this only
 * while it fails for less than one sample in twenty. */
static bool read_sparing_a_stop(struct thread *thread) {
    thread->penalty -= thread->penalty > 0;
    bool tried = thread->penalty <= 2 * PENALTY, whole = tried && passes_read_outside_python(thread);
    if (tried && !whole)
        thread->penalty += PENALTY;
    thread->target->penalty = thread->penalty;
    return whole;
}

/* The kernel shows no register of a thread that can run. One that waits for a CPU takes the stop as soon as it has one,
 * before any instruction of its own, so the sample is still of this moment. */
static bool stop_for_registers(struct thread *thread, enum state state, u64 held_since) {
    thread->was_off_cpu = true;
    thread->was_in_python = false;
    thread->state_before_stop = state;
    thread->displaced_for = held_since ? wake_kept_since(held_since) : 0;
    return stop_and_sample(thread, 0);
}

/* Only glibc's thread descriptor shows a wait for the GIL. With another C library, the futex does. */
static void capture_wait(struct thread *thread) {
    struct call call;
    if (reading->awaited_gil || !call_read(&thread->os, &call))
        return;
    if (call.tells == TELLS_FUTEX && thread->target->layout.pthread_cleanup == ABSENT)
        reading->awaited_gil = runtime_gil_of_futex(thread, *call.arguments);
    if (!reading->awaited_gil)
        waits_capture_sleeper(thread, &call);
}

/* A thread that is off its CPU is as still as a stopped one. Returns false if its counters show that it got a CPU
 * during the reading. `held_since` is when we displaced it, or 0 if it is not waiting for us. */
static bool take_while_off_cpu(struct thread *thread, enum state state, u64 held_since) {
    if (!thread->target->os.has_switches)
        return false;
    if (settings.native && state != STATE_BLOCKED && native_may_stop(thread)) {
        if (thread_has_run(&thread->os))
            return false;
        if (stop_for_registers(thread, state, held_since))
            return true;
    }
    bool whole = passes_read_still(thread);
    if (whole && settings.native && state == STATE_BLOCKED)
        native_capture_sleeper(thread);
    if (whole && settings.mode == MODE_WALL && state == STATE_BLOCKED && !thread->os.is_suspended)
        capture_wait(thread);
    u64 time = now();
    if (thread_has_run(&thread->os)) {
        native_discard();
        waits_discard();
        runtime_disown_reading(thread->target);
        return false;
    }
    thread->target->os.confirmed_at = time;
    u64 hold = held_since && !settings.nonblocking ? wake_kept_since(held_since) : 0;
    if (hold)
        holds_note(thread->target, hold);
    sample_conclude(thread, whole, state, DROP_TORN, hold);
    thread->os.parked = whole && state != STATE_RUNNING && !waits_lack_a_peer();
    return true;
}

/* Displacing a thread does less harm than stopping it, so we move to its processor if we can. */
static bool move_to_its_cpu(struct thread *thread) {
    const struct scheduling *seen = &thread->os.scheduling;
    return thread->target->os.has_switches && !seen->is_realtime &&
           (affinity_may_pin(seen->processor) || !privileges_allow_stop(&thread->os)) && affinity_move(seen->processor);
}

/* Samples a thread that ran at the tick's instant and may still be running. It tries to displace the thread, then to
 * read it outside Python, and only then stops it. */
static void catch(struct thread *thread, int attempts) {
    while (attempts-- && move_to_its_cpu(thread)) {
        u64 arrived = now();
        struct scheduling before = thread->os.scheduling;
        thread_has_run(&thread->os);
        enum whereabouts whereabouts = thread_whereabouts(&thread->os);
        bool is_caught = thread->target->os.has_sched ? thread_was_displaced(&thread->os) && !wake_is_late()
                                                      : thread->os.scheduling.preemptions > before.preemptions;
        if (whereabouts == NOWHERE || (settings.mode == MODE_CPU && whereabouts == OFF_CPU && !is_caught))
            return; /* it left the CPU by itself, so its stack no longer shows what used the CPU */
        if (whereabouts == OFF_CPU && take_while_off_cpu(thread, STATE_RUNNING, is_caught ? arrived : 0))
            return;
        thread_whereabouts(&thread->os);
    }
    thread->was_in_python = runtime_is_in_python(thread);
    thread->was_off_cpu = false;
    thread->displaced_for = 0;
    if (!thread->was_in_python && !(settings.native && native_may_stop(thread)) && read_sparing_a_stop(thread))
        sample_conclude(thread, true, STATE_RUNNING, DROP_TORN, 0);
    else if (!privileges_allow_stop(&thread->os))
        sample_conclude(thread, false, STATE_RUNNING, DROP_OUT_OF_REACH, 0);
    else if (!stop_and_sample(thread, thread->os.scheduling.processor == sched_getcpu() ? 0 : SPIN))
        sample_conclude(thread, false, STATE_RUNNING, DROP_REFUSED, 0);
}

static void take_moving(struct thread *thread, int attempts) {
    bool has_run_python = thread->state_count || thread->pthread;
    if (settings.nonblocking || !(has_run_python || settings.native))
        sample_conclude(thread, passes_read_moving(thread), STATE_RUNNING, DROP_UNSTEADY, 0);
    else
        catch(thread, attempts);
}

/* Returns false if there is nothing more to do for this running thread. */
static bool begin_running(struct thread *thread) {
    if (thread->stopping)
        return false;
    sample_close_last(thread);
    affinity_note_sample();
    thread->os.active_at = tick.time;
    if (!thread->os.gone && thread->target->os.has_switches) /* we have just read its counters through the directory */
        thread->target->os.confirmed_at = MAX(thread->target->os.confirmed_at, tick.time);
    return (thread->target->has_layout && !thread->target->os.lost) || !sample_keep_unread(thread);
}

void sample_displaced(struct thread *thread) {
    if (!begin_running(thread) || take_while_off_cpu(thread, STATE_RUNNING, tick.time))
        return;
    /* The thread ran meanwhile: we were preempted, or it migrated. A stop holds it whatever the scheduler does. */
    thread_whereabouts(&thread->os);
    take_moving(thread,
                privileges_allow_stop(&thread->os) && thread->os.scheduling.processor == sched_getcpu() ? 0 : ATTEMPTS);
}

void sample_on_another_cpu(struct thread *thread) {
    if (begin_running(thread))
        take_moving(thread, ATTEMPTS);
}

/* Waking moves no counter until the thread gets a CPU, so `stat` is read for a thread that has run recently. */
static bool is_unchanged_since_last_sample(struct thread *thread) {
    struct proc_stat stat;
    return thread->os.parked && settings.mode == MODE_WALL &&
           (!thread->has_last_sample || thread->last_sample.state == STATE_WAITING_FOR_CPU ||
            tick.time > thread->os.active_at + COOL_AFTER || (thread_stat(&thread->os, &stat) && stat.state != 'R'));
}

void sample_off_cpu(struct thread *thread) {
    if (settings.mode == MODE_CPU || !thread->target->has_layout) {
        thread->os.parked = true;
        return;
    }
    if (is_unchanged_since_last_sample(thread)) {
        if (sample_is_timed(thread))
            thread->last_sample.seen_at = tick.time;
        return;
    }
    struct proc_stat stat;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        bool is_there = thread_stat(&thread->os, &stat);
        /* A thread in uninterruptible sleep stops only when it wakes. Until then it is sampled as blocked. */
        if (thread->stopping && is_there && (stat.state == 'R' || stat.state == 't'))
            return;
        pending_abandon_thread(thread);
        sample_close_last(thread);
        if (!is_there || !(thread->state_count || settings.native)) {
            thread->os.parked = true;
            return;
        }
        enum state state = stat.state == 'R' ? STATE_WAITING_FOR_CPU : STATE_BLOCKED;
        /* Job control stops a thread at any instruction, where unwinding may need any register. */
        if (stat.state == 'T' && settings.once && settings.native && native_may_stop(thread) &&
            stop_for_registers(thread, state, 0))
            return;
        if (take_while_off_cpu(thread, state, 0))
            return;
        if (!thread->target->os.has_switches && state == STATE_BLOCKED && passes_read_outside_python(thread)) {
            sample_conclude(thread, true, state, DROP_TORN, 0);
            return;
        }
        if (thread_whereabouts(&thread->os) == ON_ANOTHER_CPU) {
            sample_on_another_cpu(thread);
            return;
        }
    }
    if (thread_stat(&thread->os, &stat) && stat.state == 'R') /* it has preempted us during every reading */
        take_moving(thread, 0);
    else
        sample_drop(thread, STATE_BLOCKED, DROP_UNSTEADY, 0);
}
