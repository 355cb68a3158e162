#include "suspended.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "helper/python/interpreters.h"
#include "helper/python/passes.h"
#include "helper/state/outbox.h"
#include "pending.h"
#include "waits.h"
#include "walk/coroutines.h"
#include "walk/frames.h"
#include "walk/labels.h"
#include "walk/locals.h"

#define PER_TICK 8 /* at most this many are read at a tick, except for a dump */
#define GROUP 16
#define GROUP_ATTEMPTS 3
#define COST_SHARE 20 /* ticks are skipped to keep this work to one part in this many of a core */
#define SET_SLOTS_AT_ONCE 4096

enum listed_as { TASK, WEAK_TASK, GREENLET };
struct listed {
    u64 address;
    enum listed_as as;
};
static struct buffer listing;

static void list(u64 address, enum listed_as as) {
    if (listing.size < MAX_SUSPENDED * sizeof(struct listed))
        buffer_append(&listing, &(struct listed){address, as}, sizeof(struct listed));
}

static bool fetch(const struct target *target, u64 address, void *into, size_t size) {
    pending_serve(); /* listing can take milliseconds, and a stopped thread must not wait that long */
    return process_read(&target->os, address, into, size);
}

/* Before 3.14, tasks are listed by the set of weak references inside asyncio's WeakSet of all tasks. */
static void list_set(struct target *target) {
    static struct {
        u64 key, hash;
    } slots[SET_SLOTS_AT_ONCE];
    u64 table = GET_WORD(walker, walker->layout->all_tasks, set_table),
        count = GET_WORD(walker, walker->layout->all_tasks, set_mask) + 1;
    for (u64 at = 0, part; at < MIN(count, 16 * MAX_SUSPENDED); at += part) {
        part = MIN(count - at, SET_SLOTS_AT_ONCE);
        if (!fetch(target, table + at * sizeof *slots, slots, part * sizeof *slots))
            return;
        for (u64 i = 0; i < part; i++)
            if (slots[i].key && slots[i].hash != UINT64_MAX)
                list(slots[i].key, WEAK_TASK);
    }
}

/* From 3.14, each thread state has a circular list of tasks. If one is unlinked as we read, we step back and go on. */
static void list_ring(struct target *target, u64 head) {
    size_t first = listing.size;
    u64 at = head, previous = 0;
    for (int steps = 0; steps < 2 * MAX_SUSPENDED; steps++) {
        struct {
            u64 next, previous;
        } node;
        bool linked = fetch(target, at, &node, sizeof node) && node.next && (!previous || node.previous == previous);
        if (linked && at != head && previous)
            list(at - target->layout.task_node, TASK);
        if (linked && node.next == head)
            return;
        if (linked) {
            previous = at;
            at = node.next;
            continue;
        }
        if (!previous && listing.size == first)
            return;
        if (!previous) /* the task that we stepped back to is gone too */
            listing.size -= sizeof(struct listed);
        at = listing.size == first
                 ? head
                 : ((struct listed *)(listing.data + listing.size))[-1].address + target->layout.task_node;
        previous = 0;
    }
}

/* greenlet keeps no list. Its C++ objects are recognised by their vtables, on pages that the profiler has found. */
static void list_greenlets(struct target *target) {
    u64 words[PAGE / 8];
    for (size_t at = 0; at < target->greenlet_pages.size; at += 8) {
        u64 page = *(u64 *)(target->greenlet_pages.data + at);
        for (size_t i = fetch(target, page, words, PAGE) ? 0 : PAGE; i < PAGE / 8; i++)
            if (words[i] == target->layout.greenlet_vtable || words[i] == target->layout.main_greenlet_vtable)
                list(page + 8 * i, GREENLET);
    }
}

static void list_all(struct target *target) {
    listing.size = 0;
    snapshot_open(walker, &target->os.memory, &target->layout, NULL);
    bool has_rings = HAS(walker, task_coroutine) && HAS(walker, thread_tasks);
    if (HAS(walker, task_coroutine) && HAS(walker, all_tasks))
        list_set(target);
    for (u32 i = 0; has_rings && i < target->threads.count; i++)
        for (u32 state = 0; state < target->threads.items[i]->state_count; state++)
            list_ring(target, target->threads.items[i]->states[state].address + target->layout.thread_tasks);
    list_greenlets(target);
}

static void begin(struct target *target, bool recheck, struct reading *into) {
    static u64 check;
    check = recheck || !check ? code_new_check(walker) : check;
    frames_begin(walker, &into->stack, &(struct evidence){.target = target->layout.serial, .check = check});
    into->labels.size = into->name.size = into->locals.size = 0;
}

static bool finish(struct target *target, const struct subject *subject, struct reading *into) {
    into->task = subject->task;
    if (!walker->torn && HAS(walker, thread_context))
        labels_read(walker, subject, &target->hamt_types, &into->labels);
    if (!walker->torn && settings.locals)
        locals_read(walker, into->stack.depth, &into->locals);
    return true;
}

static bool read_task(struct target *target, u64 task, bool recheck, struct reading *into) {
    begin(target, recheck, into);
    if (!is_task(walker, task) || !frames_of_coroutine(walker, GET_WORD(walker, task, task_coroutine), false))
        return false;
    return finish(target, &(struct subject){.context = GET_WORD(walker, task, task_context), .task = task}, into);
}

static bool read_weak_task(struct target *target, u64 reference, bool recheck, struct reading *into) {
    return read_task(target, GET_WORD(walker, reference, weak_object), recheck, into);
}

static bool read_greenlet(struct target *target, u64 state, bool recheck, struct reading *into) {
    begin(target, recheck, into);
    u64 vtable = read_word(walker, state), object = GET_WORD(walker, state, greenlet_object),
        frame = GET_WORD(walker, state, greenlet_frame);
    bool is_main = vtable == walker->layout->main_greenlet_vtable;
    if ((!is_main && vtable != walker->layout->greenlet_vtable) || GET_WORD(walker, object, greenlet_state) != state ||
        !frame)
        return walker->torn = false; /* a stray copy of the vtable's address, or a greenlet that is not suspended */
    char name[32];
    int length =
        snprintf(name, sizeof name, "%s-%llx", is_main ? "MainGreenlet" : "Greenlet", (unsigned long long)object);
    memcpy(append_value(&into->name, TAG_LATIN1, false, length), name, length);
    frames_of_greenlet(walker, frame);
    return finish(target, &(struct subject){.context = GET_WORD(walker, state, greenlet_context)}, into);
}

static void emit(struct target *target, u64 duration, bool whole) {
    struct sample sample = {.time = now(), .duration = duration, .ticks = 1, .state = STATE_SUSPENDED};
    whole = whole && process_confirm(&target->os);
    if (whole) {
        sample.stack = outbox_stack(reading->stack.frames, reading->stack.depth, reading->stack.truncated);
        sample.labels = outbox_values(&reading->labels);
        sample.name = outbox_values(&reading->name);
        sample.locals = outbox_values(&reading->locals);
        if (reading->task)
            waits_capture_task(target, reading->task);
        sample.wait = waits_number(target, STATE_SUSPENDED);
        waits_discard();
    }
    sample.drop = whole ? DROP_KEPT : DROP_UNSTEADY;
    buffer_append(&target->samples, &sample, sizeof sample);
}

/* Returns a number that changes whenever a task or a greenlet is resumed or suspended, or 0 if that cannot be told. It
 * covers the GIL changing hands, and its holder's count of context changes, which is the word after its context. */
static u64 switch_digest(const struct target *target) {
    const struct layout *of = &target->layout;
    u64 gil = target->interpreter_count == 1 ? target->interpreters->gil : 0, holder, contexts, handovers;
    bool known = gil && of->thread_attached == ABSENT && of->thread_context != ABSENT &&
                 fetch(target, gil + of->gil_holder, &holder, 8) &&
                 fetch(target, holder + of->thread_context + 8, &contexts, 8) &&
                 fetch(target, gil + of->gil_switches, &handovers, 8);
    return known ? mix(mix(holder, handovers), contexts) : 0;
}

/* A task's frames do not change until it is resumed, so a task is sampled if all passes agree on it. If nothing was
 * resumed during two passes, they are right, and the third is the last. Neighbours share pages, so a group shares each
 * snapshot. Returns how many must be tried again, and moves those to the front. */
static u32 sample_group(struct target *target, struct listed *group, u32 count, u64 duration) {
    static bool (*const readers[])(struct target *, u64, bool, struct reading *) = {read_task, read_weak_task,
                                                                                    read_greenlet};
    static struct buffer prefetch;
    struct {
        u64 digest;
        enum { AGREEING, DONE, UNSTEADY } verdict;
    } seen[GROUP] = {0};
    u64 before[PROVING_PASSES];
    for (u32 pass = 0, open = count; open; pass++) {
        before[pass] = switch_digest(target);
        bool is_last = pass == PROVING_PASSES - 1 || (pass >= 2 && before[pass] && before[pass] == before[pass - 2]);
        pending_serve();
        snapshot_open(walker, &target->os.memory, &target->layout, pass ? &prefetch : NULL);
        for (u32 i = 0; i < count; i++) {
            if (seen[i].verdict != AGREEING)
                continue;
            walker->torn = false;
            bool suspended = readers[group[i].as](target, group[i].address, pass < 2 && !i, reading);
            u64 digest = reading_digest();
            if (walker->torn || (pass && (!suspended || digest != seen[i].digest))) {
                seen[i].verdict = UNSTEADY;
            } else if (!suspended) {
                seen[i].verdict = DONE;
            } else if (is_last || (pass && reading_is_proven(digest))) {
                reading_prove(digest);
                emit(target, duration, true);
                seen[i].verdict = DONE;
            }
            seen[i].digest = digest;
            open -= seen[i].verdict != AGREEING;
        }
        snapshot_save_prefetch(walker, &prefetch, MOVING);
    }
    u32 left = 0;
    for (u32 i = 0; i < count; i++)
        if (seen[i].verdict == UNSTEADY)
            group[left++] = group[i];
    return left;
}

static int by_address(const void *a, const void *b) {
    u64 x = ((const struct listed *)a)->address, y = ((const struct listed *)b)->address;
    return (x > y) - (x < y);
}

static u64 seed;

/* Reads one in `every`, from a random start. Each stands for that many, over the time since the last were read. */
void suspended_sample(struct target *target, bool is_last) {
    u64 start = now(), gap = start - target->tasks_sampled_at;
    if (!is_last && start < target->tasks_due_at)
        return;
    list_all(target);
    u64 count = listing.size / sizeof(struct listed), every = settings.once ? 1 : (count + PER_TICK - 1) / PER_TICK;
    struct listed *chosen = (struct listed *)listing.data;
    u64 chosen_count = 0;
    for (u64 i = count ? random_below(&seed, every) : 0; i < count; i += every)
        chosen[chosen_count++] = chosen[i];
    if (chosen_count)
        qsort(chosen, chosen_count, sizeof *chosen, by_address);
    for (u64 first = 0; first < chosen_count; first += GROUP) {
        u32 left = MIN(chosen_count - first, GROUP);
        for (int attempt = 0; attempt < GROUP_ATTEMPTS && left; attempt++)
            left = sample_group(target, chosen + first, left, every * gap);
        while (left--)
            emit(target, every * gap, false);
    }
    target->tasks_sampled_at = start;
    target->tasks_due_at = start + COST_SHARE * (now() - start);
}
