#include "reading.h"

#include "collections.h"
#include "helper/state/timer.h"
#include "interpreters.h"
#include "walk/attributes.h"
#include "walk/coroutines.h"
#include "walk/frames.h"
#include "walk/labels.h"
#include "walk/locals.h"
#include "walk/primitives.h"

#define MAX_WAITERS 4096
#define MUSL_WAITER_FUTEX 20
#define ATTACHED 1

void runtime_doubt_code(struct target *target) {
    target->code_check = 0;
}

void runtime_disown_reading(struct target *target) {
    runtime_doubt_code(target);
    target->hamt_types = (struct hamt_types){0};
    walker->cache_epoch++;
}

/* Picks a reading's check number. An interpreter counts the code objects that it frees, or on 3.13 those that it makes.
 * While that count stands still, no address is reused. On 3.13 it stays at 0 once it has overflowed. */
static u64 code_check_for(struct target *target, const struct thread *thread) {
    if (!HAS(walker, interp_code_generation) || target->interpreter_count != 1 || thread->state_count != 1)
        return code_new_check(walker);
    u64 generation = GET_WORD(walker, thread->states->interpreter, interp_code_generation);
    if (!target->code_check || generation != target->code_generation || !generation || walker->torn)
        target->code_check = code_new_check(walker);
    target->code_generation = generation;
    return target->code_check;
}

/* Returns the `imports` of a reading's evidence: a number that changes with sys.modules. See samples/settled.h. */
static u64 settled_imports(const struct target *target) {
    u64 modules = target->interpreter_count == 1 ? target->interpreters->modules : 0;
    if (!HAS(walker, dict_version) || !modules || walker->torn ||
        (target->settled.failures && now() < target->settled.distrusted_until))
        return 0;
    u64 version = GET_WORD(walker, modules, dict_version);
    u64 imports = version && !walker->torn ? mix(version, target->settled.failures) : 0;
    walker->torn = false;
    return imports;
}

/* This reads the target directly, as a snapshot may be out of date. */
bool runtime_is_in_python(const struct thread *thread) {
    const struct target *target = thread->target;
    const struct layout *of = &target->layout;
    for (u32 i = 0; i < thread->state_count; i++) {
        const struct state_link *state = &thread->states[i];
        struct {
            u64 holder;
            i32 flag;
        } seen;
        if (of->thread_attached != ABSENT) {
            u64 address = state->address + of->thread_attached;
            if (process_read(&target->os, address, &seen.flag, sizeof seen.flag) && seen.flag == ATTACHED)
                return true;
            continue;
        }
        struct iovec ranges[] = {{(void *)(state->gil + of->gil_holder), sizeof seen.holder},
                                 {(void *)(state->gil + of->gil_locked), sizeof seen.flag}};
        size_t size = sizeof seen.holder + sizeof seen.flag;
        bool adjacent = of->gil_locked == of->gil_holder + sizeof seen.holder;
        if (adjacent)
            ranges[0].iov_len = size;
        if (READ_PROCESS(&target->os, &seen, size, ranges, 2 - adjacent) == size && seen.flag > 0 &&
            runtime_has_state(thread, seen.holder))
            return true;
    }
    return false;
}

static u64 gil_around(const struct thread *thread, u64 address) {
    for (u32 i = 0; i < thread->state_count; i++)
        if (address - thread->states[i].gil < thread->target->layout.gil_size)
            return thread->states[i].gil;
    return 0;
}

/* Finding the thread's object takes a third of a reading, so the slot that had its name is tried first. */
static bool has_same_name(const struct thread *thread, struct buffer *out) {
    if (now() > thread->known_name.until)
        return false;
    copy_str(walker, read_word(walker, thread->known_name.slot), MAX_LABEL, out);
    bool is_same = !walker->torn && hash_bytes(out->data, out->size) == thread->known_name.hash;
    out->size *= is_same;
    walker->torn = false;
    return is_same;
}

/* A name that cannot be read just now is no reason to drop the sample. */
static void read_name(struct thread *thread, struct buffer *out) {
    static struct name name_attribute = NAME("_name");
    const struct target *target = thread->target;
    if (has_same_name(thread, out))
        return;
    for (u32 i = 0; i < target->interpreter_count && thread->state_count; i++) {
        if (target->interpreters[i].address != thread->states[thread->state_count - 1].interpreter)
            continue;
        u64 object = dict_by_number(walker, target->interpreters[i].running_threads, thread->pthread);
        u64 name = object ? object_attribute(walker, object, &name_attribute) : 0;
        thread->known_name.slot = walker->last_word_at;
        if (name)
            copy_str(walker, name, MAX_LABEL, out);
    }
    if (walker->torn)
        out->size = 0;
    thread->known_name.hash = hash_bytes(out->data, out->size);
    thread->known_name.until = out->size ? now() + SECOND : 0;
    walker->torn = false;
}

void runtime_read_name(struct thread *thread, struct buffer *out) {
    snapshot_open(walker, &thread->target->os.memory, &thread->target->layout, NULL);
    read_name(thread, out);
}

/* glibc's pthread_cond_timedwait registers a clean-up handler, whose argument's second word is
 * the condition. Unlike /proc/TID/syscall, that can be read across user ids. */
static u64 gil_of_condition(const struct thread *thread) {
    u64 handler =
        HAS(walker, pthread_cleanup) && thread->pthread ? GET_WORD(walker, thread->pthread, pthread_cleanup) : 0;
    u64 gil = handler ? gil_around(thread, read_word(walker, read_word(walker, handler + 8) + 8)) : 0;
    walker->torn = false;
    return gil;
}

/* On musl a waiter's futex is in a list node of its own. The list's head is in the condition variable, in the GIL. */
u64 runtime_gil_of_futex(const struct thread *thread, u64 futex) {
    u64 gil = gil_around(thread, futex);
    if (gil || (futex - MUSL_WAITER_FUTEX) % 8)
        return gil;
    snapshot_open(walker, &thread->target->os.memory, &thread->target->layout, NULL);
    u64 node = futex - MUSL_WAITER_FUTEX;
    for (u64 steps = 0, newer; steps < MAX_WAITERS && (newer = read_word(walker, node)); steps++)
        node = newer;
    bool is_list = !walker->torn; /* before any other futex lie bytes that only happen to be there */
    walker->torn = false;
    for (u32 i = 0; is_list && i < thread->state_count; i++)
        for (u64 at = 0; at < walker->layout->gil_size; at += 8)
            if (read_word(walker, thread->states[i].gil + at) == node)
                return thread->states[i].gil;
    return 0;
}

static bool holds_gil_of(const struct thread *thread, const struct state_link *state) {
    return state->gil && GET_INT(walker, state->gil, gil_locked) > 0 &&
           runtime_has_state(thread, GET_WORD(walker, state->gil, gil_holder));
}

static bool runs_python_in(const struct thread *thread, const struct state_link *state) {
    return HAS(walker, thread_attached) ? GET_INT(walker, state->address, thread_attached) == ATTACHED
                                        : holds_gil_of(thread, state);
}

static u32 runs_callback; /* the mark of the function in which asyncio's own loop runs each step */

void runtime_prepare(void) {
    runs_callback = PATTERN(walker, "_run", "asyncio/events.py");
    locks_prepare(walker);
    primitives_prepare(walker);
}

/* Every event loop enters a context for each step, and a thread state counts its changes of context in the word after
 * `context`. So while that count stays, no other step has begun. */
static u32 step_of(const struct subject *subject) {
    bool is_in_step = subject->task;
    for (u32 i = 0; i < walker->stack->depth && !is_in_step; i++)
        is_in_step = place_has_mark(walker, &walker->places[i], runs_callback);
    return is_in_step ? (u32)read_word(walker, subject->thread_state + walker->layout->thread_context + 8) << 1 | 1 : 0;
}

static void read_waiting(const struct thread *thread, struct reading *reading) {
    reading->awaited_gil = reading->in_python ? 0 : gil_of_condition(thread);
    reading->awaited_gil_is_free = reading->awaited_gil && GET_INT(walker, reading->awaited_gil, gil_locked) <= 0;
    reading->knows_locks = tick.time < thread->target->wants_locks_until;
    if (reading->knows_locks)
        locks_find_held(walker, &reading->held);
}

bool runtime_read(struct thread *thread, enum motion motion, struct reading *reading) {
    struct target *target = thread->target;
    reading->labels.size = reading->name.size = reading->locals.size = 0;
    reading->in_python = reading->has_shared_state = false;
    reading->held_gil = reading->awaited_gil = reading->held.count = 0;
    reading->collection = (struct collection){0};
    reading->step = 0;
    snapshot_open(walker, &target->os.memory, &target->layout, &thread->prefetch);
    runtime_unlink_states(thread, 0);
    /* Since the refresh, the thread may have entered an interpreter, or got a state for one call from C. */
    if (target->interpreter_count > 1 || !thread->state_count)
        runtime_link_states(target, now());
    struct evidence evidence = {walker->layout->serial, code_check_for(target, thread), settled_imports(target),
                                &target->settled.listed};
    frames_begin(walker, &reading->stack, &evidence);

    struct suspect suspects[MAX_STATES];
    u32 suspect_count = 0;
    u64 innermost = 0;
    for (u32 i = 0; i < thread->state_count; i++) {
        const struct state_link *state = &thread->states[i];
        if (!runtime_state_is_shared(state) || runtime_active_cframe(state->address)) {
            u32 first = reading->stack.depth;
            frames_of_thread(walker, state->address, false);
            if (settings.native)
                frames_find_anchors(walker, state->address, first);
            reading->has_shared_state |= runtime_state_is_shared(state);
            if (collector_is_running(walker, state->interpreter))
                suspects[suspect_count++] =
                    (struct suspect){state->address, state->interpreter, first, runs_python_in(thread, state)};
        }
        if (!innermost && reading->stack.depth)
            innermost = state->address;
        reading->held_gil = reading->held_gil ?: holds_gil_of(thread, state) ? state->gil : 0;
        reading->in_python |= runs_python_in(thread, state);
    }
    if (reading->held_gil && thread->states->gil)
        reading->gil_switches = GET_WORD(walker, thread->states->gil, gil_switches);
    if (innermost && HAS(walker, thread_context) && !walker->torn) {
        u64 context = GET_WORD(walker, innermost, thread_context);
        struct subject subject = {context, running_task(walker, innermost, context), thread->pthread, innermost};
        reading->step = settings.mode == MODE_WALL ? step_of(&subject) : 0;
        labels_read(walker, &subject, &target->hamt_types, &reading->labels);
    }
    reading->is_finalizing = !reading->stack.depth && thread->os.tid == target->os.pid &&
                             GET_WORD(walker, walker->layout->runtime, runtime_finalizing);
    bool whole = !walker->torn;
    if (whole) {
        read_name(thread, &reading->name);
        if (settings.locals)
            locals_read(walker, reading->stack.depth, &reading->locals);
        if (settings.mode == MODE_WALL)
            read_waiting(thread, reading);
    }
    if (!whole)
        runtime_doubt_code(target);
    if (whole || !thread->prefetch.size)
        snapshot_save_prefetch(walker, &thread->prefetch, motion);
    reading->has_changing_labels = reading->labels.size;
    if (whole) { /* last, so that what a collection needs is not prefetched once it is over */
        u64 switches = reading->held_gil && motion == STILL ? reading->gil_switches : ABSENT;
        reading->collection = collections_find(thread, suspects, suspect_count, switches);
        collections_append_label(&reading->collection, &reading->labels);
    }
    return whole;
}
