#include "threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void insert(struct threads *list, u32 at, struct thread *thread) {
    if (list->count == list->capacity) {
        list->capacity = MAX(2 * list->capacity, 16);
        list->items = resize(list->items, list->capacity * sizeof *list->items);
    }
    memmove(list->items + at + 1, list->items + at, (list->count++ - at) * sizeof *list->items);
    list->items[at] = thread;
}

void threads_append(struct threads *list, struct thread *thread) {
    insert(list, list->count, thread);
}

void thread_warm(struct thread *thread) {
    if (!thread->hot)
        threads_append(&thread->target->hot, thread);
    thread->hot = true;
}

void thread_list_as_waiter(struct thread *thread) {
    if (!thread->is_waiter)
        threads_append(&thread->target->waiters, thread);
    thread->is_waiter = true;
}

static u32 position(const struct threads *list, pid_t tid) {
    u32 low = 0, high = list->count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (list->items[middle]->os.tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct thread *thread_numbered(struct target *target, pid_t tid) {
    u32 at = position(&target->threads, tid);
    if (at < target->threads.count && target->threads.items[at]->os.tid == tid)
        return target->threads.items[at];
    struct thread *thread = zeroed(sizeof *thread);
    *thread = (struct thread){.target = target, .since_tick = target->ticks, .penalty = target->penalty};
    thread_init(&thread->os, &target->os, tid);
    thread_find_inner_tid(&thread->os);
    insert(&target->threads, at, thread);
    thread_warm(thread); /* its first visit also finds out whether it exists */
    return thread;
}

struct thread *thread_if_any(struct target *target, pid_t tid) {
    u32 at = position(&target->threads, tid);
    if (at < target->threads.count && target->threads.items[at]->os.tid == tid)
        return target->threads.items[at];
    char name[16];
    snprintf(name, sizeof name, "%d", tid);
    return faccessat(target->os.directory, name, F_OK, 0) ? NULL : thread_numbered(target, tid);
}

struct thread *thread_by_inner_tid(struct target *target, pid_t inner_tid) {
    if (inner_tid <= 0)
        return NULL;
    if (!target->os.namespaced)
        return thread_if_any(target, inner_tid);
    for (int listed = 0; listed < 2; listed++) {
        if (listed)
            threads_list(target);
        for (u32 i = target->threads.count; i--;)
            if (target->threads.items[i]->os.inner_tid == inner_tid && !target->threads.items[i]->os.gone)
                return target->threads.items[i];
    }
    return NULL;
}

struct thread *thread_by_pthread(const struct target *target, u64 pthread) {
    for (u32 i = target->threads.count; pthread && i--;)
        if (target->threads.items[i]->pthread == pthread && !target->threads.items[i]->os.gone)
            return target->threads.items[i];
    return NULL;
}

static void listed(void *target, pid_t tid) {
    thread_numbered(target, tid);
}

void threads_list(struct target *target) {
    procfs_list(target->os.directory, listed, target);
}

void threads_sweep(struct target *target) {
    u32 kept = 0;
    bool any_gone = false;
    for (u32 i = 0; i < target->hot.count; i++) {
        struct thread *thread = target->hot.items[i];
        any_gone |= thread->os.gone;
        if (thread->hot && !thread->os.gone)
            target->hot.items[kept++] = thread;
        else
            thread_close_files(&thread->os, SCHED);
    }
    target->hot.count = kept;
    if (!any_gone)
        return;
    kept = 0;
    for (u32 i = 0; i < target->waiters.count; i++)
        if (!target->waiters.items[i]->os.gone)
            target->waiters.items[kept++] = target->waiters.items[i];
    target->waiters.count = kept;
    kept = 0;
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (!thread->os.gone || !thread->hot) {
            target->threads.items[kept++] = thread;
            continue;
        }
        thread_close_files(&thread->os, SCHEDSTAT);
        counter_close(&thread->counter);
        free(thread->states);
        free(thread->prefetch.data);
        free(thread->call_prefetch.data);
        free(thread->name.data);
        free(thread);
    }
    target->threads.count = kept;
}

void threads_reconsider(struct target *target) {
    target->idle_ticks = 0;
    for (u32 i = 0; i < target->threads.count; i++) {
        target->threads.items[i]->os.parked = false;
        thread_warm(target->threads.items[i]);
    }
}
