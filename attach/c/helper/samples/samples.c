#include "samples.h"

#include "glimpses.h"
#include "helper/python/interpreters.h"
#include "helper/python/passes.h"
#include "helper/state/outbox.h"
#include "helper/state/threads.h"
#include "helper/state/timer.h"
#include "holds.h"
#include "kernel/affinity.h"
#include "names.h"
#include "native.h"
#include "waits.h"

static void emit(struct thread *thread, const struct sample *sample) {
    buffer_append(&thread->target->samples, sample, sizeof *sample);
}

/* Adds the last sample to the batch, weighted by the ticks that it has stood for. */
static void emit_last_sample(struct thread *thread, u64 until_tick) {
    if (thread->has_last_sample) {
        thread->last_sample.ticks = until_tick - MIN(until_tick, thread->since_tick);
        if (thread->last_sample.ticks || thread->last_sample.hold)
            emit(thread, &thread->last_sample);
        thread->last_sample.hold = 0;
    }
    thread->since_tick = MAX(thread->since_tick, until_tick);
}

/* The current period is excluded. `ticks` already includes it if the main tick came before this one. */
void sample_close_last(struct thread *thread) {
    emit_last_sample(thread, thread->target->ticks - (thread->target->counted_period == tick.period_number));
    thread->has_last_sample = false;
}

bool sample_is_timed(const struct thread *thread) {
    return thread->has_last_sample && thread->last_sample.seen_at;
}

void sample_complete(struct thread *thread) {
    emit_last_sample(thread, thread->target->ticks);
    names_fill_in(thread);
}

static struct sample blank_sample(const struct thread *thread, u64 hold) {
    return (struct sample){.time = now(), .tid = thread->os.tid, .ticks = 1, .hold = MIN(hold, UINT32_MAX)};
}

void sample_drop(struct thread *thread, enum state state, enum drop cause, u64 hold) {
    struct sample sample = blank_sample(thread, hold);
    sample.state = state;
    sample.drop = cause;
    sample.ticks = cause != DROP_KEPT;
    emit(thread, &sample);
}

static bool is_late(enum state state) {
    return state == STATE_RUNNING && settings.mode != MODE_EVENTS && affinity_may_mislead();
}

static void add(struct thread *thread, const struct sample *sample) {
    thread->target->late_samples += is_late(sample->state);
    if (settings.mode == MODE_WALL && thread->target->has_layout) {
        thread->last_sample = *sample;
        thread->has_last_sample = true;
    } else {
        emit(thread, sample);
    }
}

static u32 number_of_stack(void) {
    static struct frame frames[MAX_DEPTH + 1];
    const struct stack *stack = &reading->stack;
    if (!reading->collection.is_running)
        return outbox_stack(stack->frames, stack->depth, stack->truncated);
    u32 inner = reading->collection.inner_frames;
    for (u32 i = 0; i <= stack->depth; i++)
        frames[i] = i == inner ? (struct frame){0, STAND_IN_COLLECTING} : stack->frames[i - (i > inner)];
    return outbox_stack(frames, stack->depth + 1, stack->truncated);
}

/* A thread that has been woken to take a free GIL lacks only a CPU. */
static enum state refined(enum state state) {
    bool waits = state == STATE_BLOCKED || (state == STATE_WAITING_FOR_CPU && !reading->awaited_gil_is_free);
    return waits && reading->awaited_gil ? STATE_WAITING_FOR_GIL : state;
}

static void add_waiting(struct thread *thread, struct sample *sample) {
    bool is_for_gil = sample->state == STATE_WAITING_FOR_GIL;
    sample->wait = waits_number(thread->target, sample->state);
    glimpse_take(thread, sample->labels, sample->name);
    thread->sampled_at = tick.number;
    thread->sampled_in = tick.period_number;
    thread->awaited = is_for_gil ? (struct awaited_lock){reading->awaited_gil, THE_GIL} : waits_lock();
    if (thread->awaited.address)
        thread_list_as_waiter(thread);
}

static void keep(struct thread *thread, enum state state, u64 hold) {
    struct target *target = thread->target;
    if (settings.mode == MODE_GIL && !reading->in_python) {
        sample_drop(thread, state, DROP_KEPT, hold); /* it has released the GIL, so only the hold is reported */
        return;
    }
    struct sample sample = blank_sample(thread, hold);
    sample.stack = settings.native ? native_number_stack(thread) : number_of_stack();
    sample.labels = outbox_values(&reading->labels);
    sample.name = names_number(thread, &reading->name);
    sample.locals = outbox_values(&reading->locals);
    sample.state = refined(state);
    sample.holds_gil = reading->held_gil;
    sample.collection = reading->collection.number;
    sample.step = reading->step;
    sample.seen_at = sample.step || sample.collection ? tick.time : 0;
    sample.role = reading->is_finalizing ? ROLE_SHUTTING_DOWN
                  : thread->state_count  ? ROLE_PYTHON_THREAD
                                         : ROLE_NATIVE_THREAD;
    if (reading->held_gil && state == STATE_RUNNING && runtime_had_gil(thread) &&
        reading->gil_switches == target->gil_switches) {
        target->is_gil_kept = true;
        target->gil_seen_at = sample.time;
    }
    if (settings.mode == MODE_WALL)
        add_waiting(thread, &sample);
    add(thread, &sample);
}

void sample_report(struct thread *thread, enum drop fate, u64 hold, u64 events) {
    struct buffer *samples = &thread->target->samples;
    fate == DROP_KEPT ? keep(thread, STATE_RUNNING, hold) : sample_drop(thread, STATE_RUNNING, fate, hold);
    native_discard();
    if (events)
        ((struct sample *)(samples->data + samples->size))[-1].events = events;
}

/* Adds a sample with no stack for a running thread whose memory we cannot read: its process has no layout, or it is
 * exiting, or it is in the middle of an exec. Returns false for any other thread. */
bool sample_keep_unread(struct thread *thread) {
    struct target *target = thread->target;
    struct proc_stat stat = {0};
    bool is_there = thread_stat(&thread->os, &stat), is_leaving = !is_there || stat.is_exiting;
    if (target->has_layout && !target->os.lost && !is_leaving && stat.stack_start == target->os.stack_start)
        return false;
    bool was_python = target->has_layout || (target->was_python && (!is_there || stat.is_fork == target->was_fork));
    struct sample sample = blank_sample(thread, 0);
    sample.role = !was_python || !is_leaving         ? ROLE_UNREAD
                  : thread->os.tid == target->os.pid ? ROLE_SHUTTING_DOWN
                                                     : ROLE_NATIVE_THREAD;
    sample.name = sample.role == ROLE_UNREAD ? 0 : names_number(thread, &(struct buffer){0});
    if (settings.mode != MODE_GIL && !settings.once)
        emit(thread, &sample);
    return true;
}

void sample_conclude(struct thread *thread, bool whole, enum state state, enum drop cause, u64 hold) {
    if (whole && process_confirm(&thread->target->os))
        keep(thread, state, hold);
    else if (state != STATE_RUNNING || !sample_keep_unread(thread))
        sample_drop(thread, state, cause, hold);
    native_discard();
    waits_discard();
}

/* The thread is released before its reading is turned into a sample, to keep the hold short. */
enum outcome sample_stopped(struct stop *stop, struct thread *thread) {
    bool wanted = thread && (thread->was_off_cpu || !(stop->in_sleep && settings.mode == MODE_CPU));
    bool whole = wanted && passes_read_still(thread);
    if (whole && settings.native)
        native_capture_stopped(thread);
    u64 hold = now() - stop->since + (thread ? thread->displaced_for : 0);
    enum outcome outcome = stop_release(stop);
    if (!thread)
        return outcome;
    holds_note(thread->target, hold);
    /* A stop takes microseconds to arrive. If the thread makes a system call in that time, it stops in the call. */
    enum state state = thread->was_off_cpu ? thread->state_before_stop : stop->in_sleep ? STATE_BLOCKED : STATE_RUNNING;
    thread->target->late_samples += whole && thread->was_in_python && !reading->in_python && !is_late(state);
    if (!wanted || outcome == PENDING)
        sample_drop(thread, STATE_RUNNING, DROP_KEPT, hold);
    else
        sample_conclude(thread, whole, state, DROP_TORN, hold);
    native_discard();
    return outcome;
}
