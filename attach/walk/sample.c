#include "sample.h"

#include <sched.h>
#include <string.h>

#include "passes.h"
#include "seat.h"
#include "stop.h"
#include "tick.h"

#define SPIN (60 * MICROSECOND) /* a thread on another CPU stops sooner than we could sleep and wake */
#define ATTEMPTS 3
#define GIL_MEMORY (5 * MILLISECOND)
#define FAILURE_COST 20
#define OUTSIDE_MEMORY 8
#define LONG_HOLDS 5
#define LONG_HOLD_MEMORY (10 * SECOND)

struct pending {
    struct stop stop;
    struct thread *thread; /* NULL once its sample is no longer wanted */
};
static struct buffer pendings;
#define EACH_PENDING(pending) \
    for (struct pending *pending = (struct pending *)pendings.data; pending && (u8 *)pending < pendings.data + pendings.size; pending++)

static void emit(struct thread *thread, const struct sample *sample)
{
    buffer_append(&thread->target->samples, sample, sizeof *sample);
}

void sample_emit_standing(struct thread *thread)
{
    if (!thread->has_standing)
        return;
    thread->standing.count = thread->target->ticks - thread->since_tick;
    if (thread->standing.count || thread->standing.hold)
        emit(thread, &thread->standing);
    thread->standing.hold = 0;
    thread->since_tick = thread->target->ticks;
}

static void retire_standing(struct thread *thread)
{
    sample_emit_standing(thread);
    thread->has_standing = false;
    thread->since_tick = thread->target->ticks;
}

static struct sample blank_sample(const struct thread *thread, u64 hold)
{
    return (struct sample){.time = now(), .runtime = thread->runtime, .tid = thread->tid, .hold = MIN(hold, UINT32_MAX)};
}

static void drop(struct thread *thread, enum drop cause, u64 hold)
{
    struct sample sample = blank_sample(thread, hold);
    sample.drop = cause;
    sample.count = cause != KEPT;
    emit(thread, &sample);
}

static void keep(struct thread *thread, enum state state, u64 hold)
{
    struct sample sample = blank_sample(thread, hold);
    sample.stack = wire_stack(reading->stack.frames, reading->stack.depth, reading->stack.truncated);
    sample.labels = wire_values(&reading->labels);
    if (reading->name.size)
        thread->name = wire_values(&reading->name);
    sample.name = thread->name;
    sample.locals = wire_values(&reading->locals);
    sample.count = 1;
    sample.state = reading->waits_for_gil ? WAITING_FOR_GIL : state;
    sample.holds_gil = reading->holds_gil;
    sample.is_python = thread->state_count > 0;
    if (reading->holds_gil && state == RUNNING && runtime_had_gil(thread) && reading->gil_switches == thread->target->gil_switches) {
        thread->target->is_gil_kept = true;
        thread->target->gil_seen_at = sample.time;
    }
    if (settings.mode == WALL) {
        thread->standing = sample;
        thread->has_standing = true;
    } else {
        emit(thread, &sample);
    }
}

void sample_report(struct thread *thread, enum drop fate, u64 hold, u64 weight)
{
    struct buffer *samples = &thread->target->samples;
    fate == KEPT ? keep(thread, RUNNING, hold) : drop(thread, fate, hold);
    ((struct sample *)(samples->data + samples->size))[-1].runtime = weight;
}

static void note_hold(struct target *target, u64 hold, u64 time)
{
    if (hold <= settings.max_hold)
        return;
    if (time > target->long_holds_since + LONG_HOLD_MEMORY) {
        target->long_holds_since = time;
        target->long_holds = 0;
    }
    target->stops_given_up |= ++target->long_holds >= LONG_HOLDS;
}

/* Copies, releases, and only then makes a sample of the copy. */
static enum outcome serve(struct stop *stop, struct thread *thread)
{
    bool wanted = thread && !(stop->in_sleep && settings.mode == CPU);
    bool whole = wanted && read_stopped(thread);
    u64 time = now(), hold = time - stop->since;
    enum outcome outcome = stop_release(stop);
    if (!thread)
        return outcome;
    note_hold(thread->target, hold, time);
    if (!wanted || outcome == PENDING || (whole && settings.mode == GIL && !reading->in_python))
        drop(thread, KEPT, hold); /* no longer what we took it for: only the hold is reported */
    else if (whole && target_confirm(thread->target))
        keep(thread, stop->in_sleep ? BLOCKED : RUNNING, hold);
    else
        drop(thread, DROP_TORN, hold);
    return outcome;
}

static void stop_and_sample(struct thread *thread, bool on_our_processor)
{
    struct pending pending = {{.tid = thread->tid, .leader = thread->target->memory.pid}, thread};
    struct task_stat stat;
    enum outcome outcome = stop_request(&pending.stop, on_our_processor ? 0 : SPIN, sample_has_pending());
    if (outcome == STOPPED) {
        outcome = serve(&pending.stop, pending.stop.tid == thread->tid ? thread : NULL);
        pending.thread = NULL;
    }
    if (outcome == REFUSED && thread_stat(thread, &stat))
        drop(thread, DROP_REFUSED, 0);
    if (outcome == PENDING) {
        thread->stopping = pending.thread;
        buffer_append(&pendings, &pending, sizeof pending);
    }
}

bool sample_has_pending(void)
{
    return pendings.size;
}

bool sample_awaits_sample(void)
{
    EACH_PENDING(pending)
        if (pending->thread)
            return true;
    return false;
}

static void abandon(struct pending *pending)
{
    if (pending->thread)
        pending->thread->stopping = false;
    pending->thread = NULL;
}

void sample_serve_pending(void)
{
    size_t kept = 0;
    EACH_PENDING(pending) {
        enum outcome outcome = stop_poll(&pending->stop);
        if (pending->thread && pending->thread->tid != pending->stop.tid)
            abandon(pending);
        if (outcome == STOPPED) {
            outcome = serve(&pending->stop, pending->thread);
            abandon(pending);
        }
        if (outcome == PENDING)
            ((struct pending *)pendings.data)[kept++] = *pending;
        else
            abandon(pending);
    }
    pendings.size = kept * sizeof(struct pending);
}

void sample_abandon_pending(const struct target *target)
{
    EACH_PENDING(pending)
        if (pending->thread && (!target || pending->thread->target == target)) {
            drop(pending->thread, DROP_LATE, 0);
            abandon(pending);
        }
}

static void keep_native(struct thread *thread, const struct task_stat *stat)
{
    size_t length = strlen(stat->name);
    reading->stack.depth = reading->labels.size = reading->name.size = reading->locals.size = 0;
    reading->stack.truncated = reading->holds_gil = reading->waits_for_gil = false;
    if (!thread->pthread)
        memcpy(wire_value(&reading->name, TAG_BYTES, false, length), stat->name, length);
    keep(thread, RUNNING, 0);
}

/* A stop can cut a long system call short, so a thread that runs outside Python is spared it where
 * possible. But when its call ends under our passes, the stop that follows charges the code after
 * the call. So a thread is spared only while that happens to less than one sample in twenty. */
static bool read_sparing_a_stop(struct thread *thread)
{
    thread->failures -= thread->failures > 0;
    bool tried = thread->failures <= 2 * FAILURE_COST, whole = tried && read_outside_python(thread, false);
    if (tried && !whole)
        thread->failures += FAILURE_COST;
    thread->target->failures = thread->failures;
    return whole;
}

/* A thread that waits for the processor that we are on is as still as a stopped one, unless it gets one meanwhile.
 * Its count of switches, which was read before its processor was, tells. Returns false if it did. */
static bool sample_preempted(struct thread *thread, u64 since)
{
    if (!thread->state_count || !thread->switches_in)
        return false;
    bool whole = read_stopped(thread);
    if (thread_has_run(thread)) {
        runtime_doubt_code(thread->target);
        return false;
    }
    u64 time = now(), hold = settings.nonblocking || thread->target->stops_given_up ? 0 : time - since;
    note_hold(thread->target, hold, time);
    if (!whole)
        drop(thread, DROP_TORN, hold);
    else if (reading->in_python || settings.mode == WALL || (settings.mode == CPU && thread_is_using_cpu(thread, true)))
        keep(thread, RUNNING, hold);
    return true;
}

/* One that was only taken to hold the GIL may have let it go since. */
static void keep_unstopped(struct thread *thread, bool was_taken_to_hold)
{
    bool has_let_go = was_taken_to_hold && !reading->in_python;
    if (has_let_go)
        thread->lately_outside = OUTSIDE_MEMORY;
    if (!target_confirm(thread->target))
        drop(thread, DROP_TORN, 0);
    else if (!has_let_go || settings.mode != GIL)
        keep(thread, RUNNING, 0);
}

static void sample_running(struct thread *thread, const struct task_stat *stat, u64 time)
{
    bool on_our_processor = stat->processor == sched_getcpu();
    seat_note(stat->processor);
    if (on_our_processor && sample_preempted(thread, time))
        return;
    bool may_stop = !settings.nonblocking && !thread->target->stops_given_up;
    /* This question is slow. Asking it only outside Python would make just those samples late, and
     * move them out of short calls: a thread that is often found there is asked first. */
    bool ask = settings.mode == CPU, ask_first = ask && thread->lately_outside;
    bool uses_cpu = !ask_first || thread_is_using_cpu(thread, on_our_processor);
    bool is_known = !thread->lately_outside && runtime_had_gil(thread) && thread->target->gil_seen_at + (may_stop ? 0 : GIL_MEMORY) >= time;
    bool in_python = is_known || runtime_is_in_python(thread);
    thread->lately_outside = in_python ? thread->lately_outside - (thread->lately_outside > 0) : OUTSIDE_MEMORY;
    if (!in_python && ask && !ask_first)
        uses_cpu = thread_is_using_cpu(thread, on_our_processor);
    if (!in_python && (!uses_cpu || settings.mode == GIL))
        return;

    if (!thread->state_count)
        keep_native(thread, stat);
    else if (may_stop ? !in_python && read_sparing_a_stop(thread) : read_on_the_move(thread))
        keep_unstopped(thread, is_known);
    else if (may_stop)
        stop_and_sample(thread, on_our_processor);
    else
        drop(thread, DROP_UNSTEADY, 0);
}

/* Returns false if the thread woke while it was read, and is worth another look. */
static bool sample_sleeping(struct thread *thread)
{
    if (settings.mode == CPU || !thread->state_count)
        return thread->parked = true;
    if (!read_outside_python(thread, true) || !(thread->parked || target_confirm(thread->target)))
        return false;
    if (settings.mode == WALL && thread->target->layout.pthread_cleanup == ABSENT)
        reading->waits_for_gil = runtime_futex_is_gil(thread, thread_futex(thread));
    if (settings.mode == WALL || reading->in_python)
        keep(thread, BLOCKED, 0);
    return true;
}

void sample_thread(struct thread *thread, u64 time)
{
    struct task_stat stat;
    if (thread->stopping) {
        /* A thread in uninterruptible sleep stops only when it wakes. Until then it is a sleeper. */
        if (thread_stat(thread, &stat) && (stat.state == 'R' || stat.state == 't'))
            return;
        EACH_PENDING(pending)
            if (pending->thread == thread)
                abandon(pending);
    }
    retire_standing(thread);
    for (int attempt = 0; thread_stat_lately(thread, &stat, time); attempt++) {
        if (stat.state == 'R') {
            thread->active_at = time;
            thread->target->confirmed_at = MAX(thread->target->confirmed_at, time);
            sample_running(thread, &stat, time);
            return;
        }
        if (sample_sleeping(thread))
            return;
        if (attempt == ATTEMPTS - 1) {
            drop(thread, DROP_UNSTEADY, 0);
            return;
        }
    }
}

void sample_forget(struct thread *thread)
{
    retire_standing(thread);
    EACH_PENDING(pending)
        if (pending->thread == thread)
            abandon(pending);
}
