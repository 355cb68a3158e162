#include "holders.h"

#include "glimpses.h"
#include "helper/python/interpreters.h"
#include "helper/python/passes.h"
#include "helper/state/outbox.h"
#include "helper/state/threads.h"
#include "helper/state/timer.h"
#include "kernel/scheduler.h"
#include "names.h"
#include "pending.h"
#include "samples.h"

#define REREAD_SHARE 50 /* searching for a Lock's holder may take one part in this many of the time */
#define WANTED_FOR (10 * SECOND) /* how long readings go on to look for held locks after the last wait for one */
#define REMEMBERED 64

/* A hot thread that belongs to another processor's tick may have run unnoticed. */
static bool has_fresh_glimpse(struct thread *thread) {
    return thread->glimpse.tick == tick.number ||
           (thread->os.parked && thread->has_last_sample &&
            (!thread->hot || thread->visited_at == tick.number || !thread_has_run(&thread->os)));
}

static bool reread(struct thread *thread) {
    pending_serve();
    if (!passes_read_for_glimpse(thread) || !process_confirm(&thread->target->os))
        return false;
    glimpse_take(thread, outbox_values(&reading->labels), names_number(thread, &reading->name));
    return true;
}

/* A thread that was sampled with the GIL in this tick is preferred, so that the samples of one tick agree. */
static struct thread *holder_of_gil(struct target *target, u64 gil) {
    for (u32 i = 0; i < target->hot.count; i++)
        if (target->hot.items[i]->glimpse.tick == tick.number && target->hot.items[i]->glimpse.gil == gil)
            return target->hot.items[i];
    u64 state;
    bool is_read = process_read(&target->os, gil + target->layout.gil_holder, &state, sizeof state);
    struct thread *last = is_read ? runtime_thread_of(target, state) : NULL;
    return last && runtime_is_in_python(last) && reread(last) && last->glimpse.gil == gil ? last : NULL;
}

static struct thread *owner_of_rlock(struct target *target, u64 lock) {
    u64 pthread, after, field = lock_owner_field(&target->layout, lock);
    bool is_read = process_read(&target->os, field, &pthread, sizeof pthread);
    struct thread *owner = is_read ? thread_by_pthread(target, pthread) : NULL;
    if (!owner || has_fresh_glimpse(owner))
        return owner;
    return reread(owner) && process_read(&target->os, field, &after, sizeof after) && after == pthread ? owner : NULL;
}

/* Once a tick, the threads are sorted into those that hold any lock, and those of which that is not known. */
static struct {
    const struct target *target;
    u64 tick;
    struct threads holding, unknown;
} sorted;

static void sort_threads(struct target *target) {
    if (sorted.target == target && sorted.tick == tick.number)
        return;
    sorted.target = target;
    sorted.tick = tick.number;
    sorted.holding.count = sorted.unknown.count = 0;
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (!thread->state_count || thread->os.gone)
            continue;
        if (!thread->glimpse.knows_locks || !has_fresh_glimpse(thread))
            threads_append(&sorted.unknown, thread);
        else if (thread->glimpse.held.count)
            threads_append(&sorted.holding, thread);
    }
}

static struct thread *only_holder(u64 lock) {
    struct thread *holder = NULL;
    for (u32 i = 0; i < sorted.holding.count; i++)
        if (lock_is_among(&sorted.holding.items[i]->glimpse.held, lock)) {
            if (holder)
                return NULL;
            holder = sorted.holding.items[i];
        }
    return holder;
}

/* Threads that held a lock when they were last seen are tried first. */
static struct thread *holder_of_lock(struct target *target, u64 lock) {
    static struct allowance allowance = {REREAD_SHARE, SECOND, 0};
    target->wants_locks_until = tick.time + WANTED_FOR;
    sort_threads(target);
    struct thread *holder = only_holder(lock);
    for (int is_likely = 2; is_likely--;)
        for (u32 i = sorted.unknown.count; i-- && !holder;) {
            struct thread *thread = sorted.unknown.items[i];
            u64 start = now();
            bool is_tried = is_likely ? lock_is_among(&thread->glimpse.held, lock)
                                      : settings.once || allowance_has_room(&allowance, start);
            if (!is_tried)
                continue;
            sorted.unknown.items[i] = sorted.unknown.items[--sorted.unknown.count];
            if (reread(thread) && thread->glimpse.held.count)
                threads_append(&sorted.holding, thread);
            allowance_charge(&allowance, start);
            holder = only_holder(lock);
        }
    return holder;
}

/* A waiter can seem to be its own holder because its wait has just ended. Only for a Lock can that also be true. */
static bool waits_for_itself(struct thread *waiter) {
    if (thread_has_run(&waiter->os))
        thread_warm(waiter);
    return waiter->awaited.kind == A_LOCK && waiter->os.parked;
}

static u32 run_of_holder(struct thread *waiter) {
    static struct {
        u64 key;
        struct thread *holder;
        u32 run;
    } remembered[REMEMBERED];
    struct target *target = waiter->target;
    struct awaited_lock lock = waiter->awaited;
    u64 key = mix(mix(target->layout.serial, lock.address), tick.number);
    typeof(*remembered) *found = &remembered[key % REMEMBERED];
    if (found->key != key) {
        struct thread *holder = (lock.kind == THE_GIL    ? holder_of_gil
                                 : lock.kind == AN_RLOCK ? owner_of_rlock
                                                         : holder_of_lock)(target, lock.address);
        struct buffer run = {holder ? (u8 *)&holder->glimpse.run : NULL, holder ? sizeof(struct holder_run) : 0, 0};
        *found = (typeof(*remembered)){key, holder, outbox_values(&run)};
    }
    return found->holder != waiter || waits_for_itself(waiter) ? found->run : 0;
}

/* A waiter that another tick of this period has sampled keeps the holder of that tick. */
static void name_holder(struct thread *waiter) {
    if (waiter->sampled_at != tick.number && (!tick.is_main || waiter->sampled_in == tick.period_number))
        return;
    u32 holder = run_of_holder(waiter);
    if (holder == waiter->last_sample.holder || !waiter->has_last_sample)
        return;
    sample_close_last(waiter);
    waiter->last_sample.holder = holder;
    waiter->last_sample.time = waiter->sampled_at == tick.number ? waiter->last_sample.time : tick.time;
    waiter->has_last_sample = true;
}

void holders_name(struct target *target) {
    u32 kept = 0;
    for (u32 i = 0; i < target->waiters.count; i++) {
        struct thread *thread = target->waiters.items[i];
        thread->is_waiter = thread->has_last_sample && thread->awaited.address && !thread->os.gone;
        if (thread->is_waiter) {
            target->waiters.items[kept++] = thread;
            name_holder(thread);
        }
    }
    target->waiters.count = kept;
}
