#include "interpreters.h"

#include <string.h>

#include "helper/state/threads.h"
#include "walk/attributes.h"
#include "walk/objects.h"

#define MAX_MODULES 65536
#define FIRST_SERIAL 1

struct walker walker[1];

static bool is_alive(const struct state_link *state) {
    bool alive = GET_WORD(walker, state->address, thread_interp) == state->interpreter &&
                 GET_WORD(walker, state->address, thread_serial) == state->serial;
    walker->torn = false; /* a freed state's memory may be unmapped, which is no error */
    return alive;
}

/* The snapshot must not be torn, or every state would look dead. */
void runtime_unlink_states(struct thread *thread, u64 address) {
    u32 kept = 0;
    for (u32 i = 0; i < thread->state_count; i++)
        if (thread->states[i].address != address && is_alive(&thread->states[i]))
            thread->states[kept++] = thread->states[i];
    thread->state_count = kept;
}

bool runtime_has_state(const struct thread *thread, u64 address) {
    for (u32 i = 0; i < thread->state_count; i++)
        if (thread->states[i].address == address)
            return true;
    return false;
}

static void link_state(struct thread *thread, const struct interpreter *interpreter, u64 address, u64 serial) {
    runtime_unlink_states(thread, address);
    if (thread->state_count == MAX_STATES)
        return;
    /* An interpreter is entered from an older one, so the highest id is the innermost. */
    u32 at = 0;
    while (at < thread->state_count && thread->states[at].interpreter_id > interpreter->id)
        at++;
    thread->states = resize(thread->states, (thread->state_count + 1) * sizeof *thread->states);
    memmove(thread->states + at + 1, thread->states + at, (thread->state_count++ - at) * sizeof *thread->states);
    thread->states[at] = (struct state_link){address, serial, interpreter->address, interpreter->id, interpreter->gil};
    thread->os.parked = false;
    thread_warm(thread);
}

/* A state is made by the thread that starts the new one, and until it is bound has that thread's id or none. A snapshot
 * could mix an id from before the binding, or from a freed state, with the flag from after it. So the fields are read
 * afresh, in order. */
static u64 bound_pthread(const struct target *target, u64 state, u64 serial) {
    struct {
        u64 serial_before, is_bound, pthread, serial_after;
    } seen;
    struct iovec ranges[] = {{(void *)(state + walker->layout->thread_serial), 8},
                             {(void *)(state + walker->layout->thread_bound), 8},
                             {(void *)(state + walker->layout->thread_pthread), 8},
                             {(void *)(state + walker->layout->thread_serial), 8}};
    bool is_read = READ_PROCESS(&target->os, &seen, sizeof seen, ranges, 4) == sizeof seen;
    return is_read && seen.serial_before == serial && seen.serial_after == serial && (i32)seen.is_bound > 0
               ? seen.pthread
               : 0;
}

/* CPython puts new states at the head of the list, with rising serials, so only the start of the list is walked. */
static void adopt_new_states(struct target *target, struct interpreter *interpreter, u64 time) {
    u64 address = GET_WORD(walker, interpreter->address, interp_threads);
    u64 newest = 0, previous = UINT64_MAX;
    bool waiting = false;
    for (int steps = 0; address && steps < MAX_THREAD_STATES; steps++) {
        u64 serial = GET_WORD(walker, address, thread_serial);
        if (GET_WORD(walker, address, thread_interp) != interpreter->address || serial >= previous)
            return; /* the state was freed while we read it: try again at the next tick */
        if (serial <= interpreter->newest)
            break;
        previous = serial;
        if (serial == FIRST_SERIAL)
            interpreter->first_state = address;
        newest = newest ? newest : serial;
        u64 next = GET_WORD(walker, address, thread_next), pthread = bound_pthread(target, address, serial);
        struct thread *thread = NULL;
        if (pthread) { /* in a fork, the descriptor has the parent's tid until the child first runs */
            thread = thread_by_inner_tid(target, GET_INT(walker, pthread, pthread_tid));
            walker->torn = false;
        }
        if (thread) {
            thread->pthread = pthread;
            link_state(thread, interpreter, address, serial);
            interpreter->holder = 0;
        } else if (!interpreter->unbound_since || time < interpreter->unbound_since + SECOND) {
            waiting = true;
            newest = serial - 1;
        }
        address = next;
    }
    if (walker->torn)
        return;
    if (!waiting || newest > interpreter->newest)
        interpreter->unbound_since = 0;
    if (waiting && !interpreter->unbound_since)
        interpreter->unbound_since = time;
    interpreter->newest = MAX(interpreter->newest, newest);
}

/* Before 3.13, a subinterpreter's first state is shared: any thread that runs code in that interpreter uses it. */
bool runtime_state_is_shared(const struct state_link *state) {
    return HAS(walker, thread_cframe) && state->interpreter_id && state->serial == FIRST_SERIAL;
}

u64 runtime_active_cframe(u64 state) {
    u64 cframe = GET_WORD(walker, state, thread_cframe);
    return cframe == state + walker->layout->thread_root_cframe ? 0 : cframe;
}

/* Finds the thread whose C stack has this address. The C library puts a thread's descriptor just above its stack, and
 * only the main thread's stack has none above it. */
static struct thread *owner_of_stack(struct target *target, u64 address) {
    for (;;) {
        struct thread *nearest = NULL;
        for (u32 i = 0; i < target->threads.count; i++) {
            struct thread *thread = target->threads.items[i];
            if (thread->pthread > address && (!nearest || thread->pthread < nearest->pthread))
                nearest = thread;
        }
        if (!nearest)
            return thread_numbered(target, target->os.pid);
        if (GET_INT(walker, nearest->pthread, pthread_tid) == nearest->os.inner_tid)
            return nearest;
        nearest->pthread = 0; /* the thread has ended, and its stack may be another's now */
        walker->torn = false;
    }
}

static void follow_shared_state(struct target *target, struct interpreter *interpreter) {
    struct state_link state = {interpreter->first_state, FIRST_SERIAL, interpreter->address, interpreter->id, 0};
    u64 cframe =
        state.address && runtime_state_is_shared(&state) && is_alive(&state) ? runtime_active_cframe(state.address) : 0;
    if (!cframe)
        return;
    struct thread *runner = owner_of_stack(target, cframe);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (thread != runner && runtime_has_state(thread, state.address))
            runtime_unlink_states(thread, state.address);
    }
    if (!runtime_has_state(runner, state.address)) {
        link_state(runner, interpreter, state.address, state.serial);
        interpreter->holder = 0;
    }
}

/* The thread that runs a shared state can be identified only once every interpreter's threads are known. */
void runtime_link_states(struct target *target, u64 time) {
    for (u32 i = 0; i < target->interpreter_count; i++) {
        struct interpreter *interpreter = &target->interpreters[i];
        u64 newest = interpreter->newest;
        walker->torn = false;
        adopt_new_states(target, interpreter, time);
        if (interpreter->newest != newest && !interpreter->running_threads) /* a new thread suggests `threading` */
            interpreter->next_name_search -= MIN(interpreter->next_name_search, SECOND - 10 * MILLISECOND);
    }
    for (u32 i = 0; i < target->interpreter_count; i++) {
        walker->torn = false;
        follow_shared_state(target, &target->interpreters[i]);
    }
    walker->torn = false;
}

static struct thread *owner_of(const struct threads *list, u64 state) {
    for (u32 i = 0; i < list->count; i++)
        if (runtime_has_state(list->items[i], state))
            return list->items[i];
    return NULL;
}

struct thread *runtime_thread_of(const struct target *target, u64 state) {
    return owner_of(&target->hot, state) ?: owner_of(&target->threads, state);
}

/* The GIL's last holder may have released it to work in C, so it is made hot even if the GIL is free. */
static void warm_holder(struct target *target, struct interpreter *interpreter, u64 time) {
    u64 holder = interpreter->gil ? GET_WORD(walker, interpreter->gil, gil_holder) : 0;
    interpreter->is_locked = holder && GET_INT(walker, interpreter->gil, gil_locked) > 0;
    if (holder != interpreter->holder) {
        struct thread *thread = runtime_thread_of(target, holder);
        interpreter->holder = holder;
        interpreter->holder_tid = thread ? thread->os.tid : 0;
        if (!thread && interpreter->is_locked && GET_WORD(walker, holder, thread_interp) == interpreter->address)
            interpreter->newest = MIN(interpreter->newest, GET_WORD(walker, holder, thread_serial) - 1);
    }
    if (interpreter->holder_tid) {
        struct thread *thread = thread_numbered(target, interpreter->holder_tid);
        thread->os.active_at = time;
        thread_warm(thread);
        if (!runtime_has_state(thread, holder))
            interpreter->holder_tid = 0;
    }
}

static void list_interpreters(struct target *target) {
    static struct interpreter found[MAX_INTERPRETERS];
    u32 count = 0;
    u64 address = GET_WORD(walker, walker->layout->runtime, runtime_interpreters);
    target->os.lost |= walker->torn;
    for (; address && count < MAX_INTERPRETERS; address = GET_WORD(walker, address, interp_next)) {
        u64 gil = HAS(walker, interp_gil) ? GET_WORD(walker, address, interp_gil)
                                          : walker->layout->runtime + walker->layout->runtime_gil;
        struct interpreter *next = &found[count++];
        *next = (struct interpreter){.address = address, .id = GET_WORD(walker, address, interp_id), .gil = gil};
        for (const struct interpreter *known = target->interpreters, *end = known + target->interpreter_count;
             known && known < end; known++)
            if (known->address == address && known->id == next->id && known->gil == gil)
                *next = *known;
    }
    if (walker->torn)
        return;
    if (count != target->interpreter_count)
        target->interpreters = resize(target->interpreters, count * sizeof *found);
    if (count)
        memcpy(target->interpreters, found, count * sizeof *found);
    target->interpreter_count = count;
}

/* Finds threading._active, for thread names. Searching sys.modules is too slow to do during a hold. */
static void find_running_threads(struct target *target, struct interpreter *interpreter, u64 time) {
    static struct name threading = NAME("threading"), active = NAME("_active");
    snapshot_open(walker, &target->os.memory, &target->layout, NULL);
    interpreter->next_name_search = time + SECOND;
    u64 modules = interpreter->modules = GET_WORD(walker, interpreter->address, interp_modules);
    u64 size = GET_WORD(walker, modules, dict_used);
    if (size == interpreter->modules_searched)
        return;
    u64 module = dict_by_name(walker, modules, &threading, MAX_MODULES),
        dict = module ? object_attribute(walker, module, &active) : 0;
    if (walker->torn)
        return;
    interpreter->running_threads = dict;
    interpreter->modules_searched = module && !dict ? 0 : size;
}

void runtime_refresh(struct target *target) {
    u64 time = target->refreshed_at = target->gil_seen_at = now(), switches = 0;
    snapshot_open(walker, &target->os.memory, &target->layout, &target->prefetch);
    list_interpreters(target);
    runtime_link_states(target, time);
    for (u32 i = 0; i < target->interpreter_count; i++) {
        walker->torn = false;
        warm_holder(target, &target->interpreters[i], time);
        if (target->interpreters[i].gil)
            switches += GET_WORD(walker, target->interpreters[i].gil, gil_switches);
    }
    target->is_gil_kept = false;
    target->others_may_run |= switches != target->gil_switches || HAS(walker, thread_attached);
    target->gil_switches = switches;
    snapshot_save_prefetch(walker, &target->prefetch, STILL);
    for (u32 i = 0; i < target->interpreter_count && HAS(walker, interp_modules); i++)
        if (time >= target->interpreters[i].next_name_search)
            find_running_threads(target, &target->interpreters[i], time);
}

bool runtime_had_gil(const struct thread *thread) {
    const struct target *target = thread->target;
    return target->interpreter_count == 1 && target->interpreters->is_locked &&
           target->interpreters->holder_tid == thread->os.tid;
}

bool runtime_gil_is_untouched(const struct target *target) {
    struct {
        u64 switches;
        i32 locked;
    } seen;
    u64 gil = target->interpreters->gil;
    struct iovec ranges[] = {{(void *)(gil + target->layout.gil_switches), sizeof seen.switches},
                             {(void *)(gil + target->layout.gil_locked), sizeof seen.locked}};
    size_t size = sizeof seen.switches + sizeof seen.locked;
    return READ_PROCESS(&target->os, &seen, size, ranges, 2) == size && seen.locked <= 0 &&
           seen.switches == target->gil_switches;
}
