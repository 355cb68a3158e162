/* Interpreters, their thread states and their GILs, and which kernel thread has which. */
#include <string.h>

#include "coroutines.h"
#include "locals.h"
#include "settled.h"

#define MAX_THREAD_STATES 100000
#define MAX_MODULES 65536
#define MAX_WAITERS 4096
#define MUSL_WAITER_FUTEX 20
#define ATTACHED 1
#define FIRST_SERIAL 1

static bool is_alive(const struct state_link *state)
{
    bool alive = read_word(state->address + layout->thread_interp) == state->interpreter
              && read_word(state->address + layout->thread_serial) == state->serial;
    torn = false; /* its memory may have been unmapped */
    return alive;
}

/* Drops the thread's dead states, and the one at `address`. Call it on an untorn snapshot. */
static void unlink_states(struct thread *thread, u64 address)
{
    u32 kept = 0;
    for (u32 i = 0; i < thread->state_count; i++)
        if (thread->states[i].address != address && is_alive(&thread->states[i]))
            thread->states[kept++] = thread->states[i];
    thread->state_count = kept;
}

static bool has_state(const struct thread *thread, u64 address)
{
    for (u32 i = 0; i < thread->state_count; i++)
        if (thread->states[i].address == address)
            return true;
    return false;
}

static void link_state(struct thread *thread, const struct interpreter *interpreter, u64 address, u64 serial)
{
    unlink_states(thread, address);
    if (thread->state_count == MAX_STATES)
        return;
    /* An interpreter is entered from an older one. */
    u32 at = 0;
    while (at < thread->state_count && thread->states[at].interpreter_id > interpreter->id)
        at++;
    thread->states = resize(thread->states, (thread->state_count + 1) * sizeof *thread->states);
    memmove(thread->states + at + 1, thread->states + at, (thread->state_count++ - at) * sizeof *thread->states);
    thread->states[at] = (struct state_link){address, serial, interpreter->address, interpreter->id, interpreter->gil};
    thread->parked = false;
    thread_warm(thread);
}

/* A state is made by its thread's parent, and has no id or the parent's until it is bound. A snapshot can have the
 * id from before that and the flag from after, or from the state's last owner. So they are read afresh, in order. */
static u64 bound_pthread(const struct target *target, u64 state, u64 serial)
{
    struct { u64 serial_before, is_bound, pthread, serial_after; } seen;
    struct iovec ranges[] = {{(void *)(state + layout->thread_serial), 8}, {(void *)(state + layout->thread_bound), 8},
                             {(void *)(state + layout->thread_pthread), 8}, {(void *)(state + layout->thread_serial), 8}};
    bool is_read = memory_read(&target->memory, &seen, sizeof seen, ranges, 4) == sizeof seen;
    return is_read && seen.serial_before == serial && seen.serial_after == serial && (i32)seen.is_bound > 0 ? seen.pthread : 0;
}

/* New states are put at the list's head with a rising serial, so only its start is walked. */
static void adopt_new_states(struct target *target, struct interpreter *interpreter, u64 time)
{
    u64 address = read_word(interpreter->address + layout->interp_threads);
    u64 newest = 0, previous = UINT64_MAX;
    bool waiting = false;
    for (int steps = 0; address && steps < MAX_THREAD_STATES; steps++) {
        u64 serial = read_word(address + layout->thread_serial);
        if (read_word(address + layout->thread_interp) != interpreter->address || serial >= previous)
            return; /* it was freed under us: try again on the next tick */
        if (serial <= interpreter->newest)
            break;
        previous = serial;
        if (serial == FIRST_SERIAL)
            interpreter->first_state = address;
        newest = newest ? newest : serial;
        u64 next = read_word(address + layout->thread_next), pthread = bound_pthread(target, address, serial);
        struct thread *thread = NULL;
        if (pthread) { /* a fork's descriptor has its parent's id until it first runs */
            thread = thread_inside(target, read_int(pthread + layout->pthread_tid));
            torn = false;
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
    if (torn)
        return;
    if (!waiting || newest > interpreter->newest)
        interpreter->unbound_since = 0;
    if (waiting && !interpreter->unbound_since)
        interpreter->unbound_since = time;
    interpreter->newest = MAX(interpreter->newest, newest);
}

/* Before 3.13, whichever thread runs code in a subinterpreter borrows that interpreter's first state. */
static bool can_be_borrowed(const struct state_link *state)
{
    return HAS(thread_cframe) && state->interpreter_id && state->serial == FIRST_SERIAL;
}

/* 0 unless the state is running code. */
static u64 running_cframe(u64 state)
{
    u64 cframe = read_word(state + layout->thread_cframe);
    return cframe == state + layout->thread_root_cframe ? 0 : cframe;
}

/* A thread's descriptor sits just above its stack, and only the main thread's stack has none above it. */
static struct thread *owner_of_stack(struct target *target, u64 address)
{
    for (;;) {
        struct thread *nearest = NULL;
        for (u32 i = 0; i < target->threads.count; i++) {
            struct thread *thread = target->threads.items[i];
            if (thread->pthread > address && (!nearest || thread->pthread < nearest->pthread))
                nearest = thread;
        }
        if (!nearest)
            return thread_numbered(target, target->pid);
        if (read_int(nearest->pthread + layout->pthread_tid) == nearest->inner_tid)
            return nearest;
        nearest->pthread = 0; /* it has ended, and its stack may be another's now */
        torn = false;
    }
}

static void follow_borrowed_state(struct target *target, struct interpreter *interpreter)
{
    struct state_link state = {interpreter->first_state, FIRST_SERIAL, interpreter->address, interpreter->id, 0};
    u64 cframe = state.address && can_be_borrowed(&state) && is_alive(&state) ? running_cframe(state.address) : 0;
    if (!cframe)
        return;
    struct thread *borrower = owner_of_stack(target, cframe);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (thread != borrower && has_state(thread, state.address))
            unlink_states(thread, state.address);
    }
    if (!has_state(borrower, state.address)) {
        link_state(borrower, interpreter, state.address, state.serial);
        interpreter->holder = 0;
    }
}

/* A borrower can be told only once every interpreter's threads are known. */
static void link_states(struct target *target, u64 time)
{
    for (u32 i = 0; i < target->interpreter_count; i++) {
        struct interpreter *interpreter = &target->interpreters[i];
        u64 newest = interpreter->newest;
        torn = false;
        adopt_new_states(target, interpreter, time);
        if (interpreter->newest != newest && !interpreter->running_threads) /* perhaps imported by now */
            interpreter->next_name_search -= MIN(interpreter->next_name_search, SECOND - 10 * MILLISECOND);
    }
    for (u32 i = 0; i < target->interpreter_count; i++) {
        torn = false;
        follow_borrowed_state(target, &target->interpreters[i]);
    }
    torn = false;
}

static struct thread *owner_of(const struct threads *list, u64 state)
{
    for (u32 i = 0; i < list->count; i++)
        if (has_state(list->items[i], state))
            return list->items[i];
    return NULL;
}

/* The last holder may have let the GIL go to work in C, so it is visited either way. */
static void warm_holder(struct target *target, struct interpreter *interpreter, u64 time)
{
    u64 holder = interpreter->gil ? read_word(interpreter->gil + layout->gil_holder) : 0;
    interpreter->is_locked = holder && read_int(interpreter->gil + layout->gil_locked) > 0;
    if (holder != interpreter->holder) {
        struct thread *thread = owner_of(&target->hot, holder);
        thread = thread ? thread : owner_of(&target->threads, holder);
        interpreter->holder = holder;
        interpreter->holder_tid = thread ? thread->tid : 0;
        if (!thread && interpreter->is_locked && read_word(holder + layout->thread_interp) == interpreter->address)
            interpreter->newest = MIN(interpreter->newest, read_word(holder + layout->thread_serial) - 1);
    }
    if (interpreter->holder_tid) {
        struct thread *thread = thread_numbered(target, interpreter->holder_tid);
        thread->active_at = time;
        thread_warm(thread);
        if (!has_state(thread, holder))
            interpreter->holder_tid = 0;
    }
}

static void list_interpreters(struct target *target)
{
    static struct interpreter found[MAX_INTERPRETERS];
    u32 count = 0;
    u64 address = read_word(layout->runtime + layout->runtime_interpreters);
    target->lost |= torn;
    for (; address && count < MAX_INTERPRETERS; address = read_word(address + layout->interp_next)) {
        u64 gil = HAS(interp_gil) ? read_word(address + layout->interp_gil) : layout->runtime + layout->runtime_gil;
        struct interpreter *next = &found[count++];
        *next = (struct interpreter){.address = address, .id = read_word(address + layout->interp_id), .gil = gil};
        for (const struct interpreter *known = target->interpreters, *end = known + target->interpreter_count; known && known < end; known++)
            if (known->address == address && known->id == next->id && known->gil == gil)
                *next = *known;
    }
    if (torn)
        return;
    if (count != target->interpreter_count)
        target->interpreters = resize(target->interpreters, count * sizeof *found);
    if (count)
        memcpy(target->interpreters, found, count * sizeof *found);
    target->interpreter_count = count;
}

/* Searching sys.modules is too slow to do while a thread is held. */
static void find_running_threads(struct target *target, struct interpreter *interpreter, u64 time)
{
    static struct name threading = NAME("threading"), active = NAME("_active");
    snapshot_open(&target->memory, &target->layout, NULL);
    interpreter->next_name_search = time + SECOND;
    u64 modules = interpreter->modules = read_word(interpreter->address + layout->interp_modules);
    u64 size = read_word(modules + layout->dict_used);
    if (size == interpreter->modules_searched)
        return;
    u64 module = dict_by_name(modules, &threading, MAX_MODULES), dict = module ? attribute(module, &active) : 0;
    if (torn)
        return;
    interpreter->running_threads = dict;
    interpreter->modules_searched = module && !dict ? 0 : size;
}

void runtime_refresh(struct target *target)
{
    u64 time = target->refreshed_at = target->gil_seen_at = now(), switches = 0;
    snapshot_open(&target->memory, &target->layout, &target->recipe);
    list_interpreters(target);
    link_states(target, time);
    for (u32 i = 0; i < target->interpreter_count; i++) {
        torn = false;
        warm_holder(target, &target->interpreters[i], time);
        if (target->interpreters[i].gil)
            switches += read_word(target->interpreters[i].gil + layout->gil_switches);
    }
    target->is_gil_kept = false;
    target->others_may_run |= switches != target->gil_switches || HAS(thread_attached);
    target->gil_switches = switches;
    snapshot_save_recipe(&target->recipe, STILL);
    for (u32 i = 0; i < target->interpreter_count && HAS(interp_modules); i++)
        if (time >= target->interpreters[i].next_name_search)
            find_running_threads(target, &target->interpreters[i], time);
}

bool runtime_had_gil(const struct thread *thread)
{
    const struct target *target = thread->target;
    return target->interpreter_count == 1 && target->interpreters->is_locked && target->interpreters->holder_tid == thread->tid;
}

bool runtime_gil_is_untouched(const struct target *target)
{
    struct { u64 switches; i32 locked; } seen;
    u64 gil = target->interpreters->gil;
    struct iovec ranges[] = {{(void *)(gil + target->layout.gil_switches), sizeof seen.switches},
                             {(void *)(gil + target->layout.gil_locked), sizeof seen.locked}};
    size_t size = sizeof seen.switches + sizeof seen.locked;
    return memory_read(&target->memory, &seen, size, ranges, 2) == size && seen.locked <= 0 && seen.switches == target->gil_switches;
}

void runtime_doubt_code(struct target *target)
{
    target->code_check = 0;
}

void runtime_disown_reading(struct target *target)
{
    runtime_doubt_code(target);
    target->hamt_types = (struct hamt_types){0};
    era++;
}

/* An interpreter counts the code objects that it frees, or on 3.13 those that it makes. While that stands still, no
 * address is reused. The count on 3.13 stays at 0 once it has overflowed. */
static u64 code_check_for(struct target *target, const struct thread *thread)
{
    if (!HAS(interp_code_generation) || target->interpreter_count != 1 || thread->state_count != 1)
        return code_new_check();
    u64 generation = read_word(thread->states->interpreter + layout->interp_code_generation);
    if (!target->code_check || generation != target->code_generation || !generation || torn)
        target->code_check = code_new_check();
    target->code_generation = generation;
    return target->code_check;
}

/* Whether the thread can be changing its frames at this moment. Reads past any snapshot. */
bool runtime_is_in_python(const struct thread *thread)
{
    const struct target *target = thread->target;
    const struct layout *of = &target->layout;
    for (u32 i = 0; i < thread->state_count; i++) {
        const struct state_link *state = &thread->states[i];
        struct { u64 holder; i32 flag; } seen;
        if (of->thread_attached != ABSENT) {
            struct iovec range = {(void *)(state->address + of->thread_attached), sizeof seen.flag};
            if (memory_read(&target->memory, &seen.flag, sizeof seen.flag, &range, 1) && seen.flag == ATTACHED)
                return true;
            continue;
        }
        struct iovec ranges[] = {{(void *)(state->gil + of->gil_holder), sizeof seen.holder},
                                 {(void *)(state->gil + of->gil_locked), sizeof seen.flag}};
        size_t size = sizeof seen.holder + sizeof seen.flag;
        bool adjacent = of->gil_locked == of->gil_holder + sizeof seen.holder;
        if (adjacent)
            ranges[0].iov_len = size;
        if (memory_read(&target->memory, &seen, size, ranges, 2 - adjacent) == size && seen.flag > 0
            && has_state(thread, seen.holder))
            return true;
    }
    return false;
}

static bool is_in_gil(const struct thread *thread, u64 address)
{
    for (u32 i = 0; i < thread->state_count; i++)
        if (address - thread->states[i].gil < thread->target->layout.gil_size)
            return true;
    return false;
}

/* Finding the thread's object takes a third of a reading, so the slot that had its name is tried first. */
static bool has_same_name(const struct thread *thread, struct buffer *out)
{
    if (now() > thread->known_name.until)
        return false;
    copy_str(read_word(thread->known_name.slot), MAX_LABEL, out);
    bool is_same = !torn && hash_bytes(out->data, out->size) == thread->known_name.hash;
    out->size *= is_same;
    torn = false;
    return is_same;
}

/* A name that cannot be read just now is no reason to drop the sample. */
static void read_name(struct thread *thread, struct buffer *out)
{
    static struct name name_attribute = NAME("_name");
    const struct target *target = thread->target;
    if (has_same_name(thread, out))
        return;
    for (u32 i = 0; i < target->interpreter_count && thread->state_count; i++) {
        if (target->interpreters[i].address != thread->states[thread->state_count - 1].interpreter)
            continue;
        u64 object = dict_by_number(target->interpreters[i].running_threads, thread->pthread);
        u64 name = object ? attribute(object, &name_attribute) : 0;
        thread->known_name.slot = last_word_at;
        if (name)
            copy_str(name, MAX_LABEL, out);
    }
    if (torn)
        out->size = 0;
    thread->known_name.hash = hash_bytes(out->data, out->size);
    thread->known_name.until = out->size ? now() + SECOND : 0;
    torn = false;
}

void runtime_read_name(struct thread *thread, struct buffer *out)
{
    snapshot_open(&thread->target->memory, &thread->target->layout, NULL);
    read_name(thread, out);
}

/* glibc's pthread_cond_timedwait registers a clean-up handler, whose argument's second word is
 * the condition. Unlike /proc/TID/syscall, that can be read across user ids. */
static bool waits_on_gil_condition(const struct thread *thread)
{
    u64 handler = HAS(pthread_cleanup) && thread->pthread ? read_word(thread->pthread + layout->pthread_cleanup) : 0;
    bool waits = handler && is_in_gil(thread, read_word(read_word(handler + 8) + 8));
    torn = false;
    return waits;
}

/* On musl a waiter sleeps on a node of its own, in a list whose head the condition holds. */
bool runtime_futex_is_gil(const struct thread *thread, u64 futex)
{
    if (!futex || is_in_gil(thread, futex))
        return futex;
    snapshot_open(&thread->target->memory, &thread->target->layout, NULL);
    u64 node = futex - MUSL_WAITER_FUTEX;
    for (u64 steps = 0, newer; steps < MAX_WAITERS && (newer = read_word(node)); steps++)
        node = newer;
    for (u32 i = 0; i < thread->state_count; i++)
        for (u64 at = 0; at < layout->gil_size; at += 8)
            if (read_word(thread->states[i].gil + at) == node)
                return true;
    return false;
}

bool runtime_read(struct thread *thread, enum motion motion, bool want_gil_wait, bool want_locals, struct reading *reading)
{
    struct target *target = thread->target;
    reading->labels.size = reading->name.size = reading->locals.size = 0;
    reading->holds_gil = reading->in_python = reading->has_borrowed = false;
    snapshot_open(&target->memory, &target->layout, &thread->recipe);
    unlink_states(thread, 0);
    /* Since the refresh it may have entered an interpreter, or been given a state for one call from C. */
    if (target->interpreter_count > 1 || !thread->state_count)
        link_states(target, now());
    struct evidence evidence = {layout->serial, code_check_for(target, thread), settled_imports(target), &target->settled.listed};
    frames_begin(&reading->stack, &evidence);

    u64 innermost = 0;
    for (u32 i = 0; i < thread->state_count; i++) {
        const struct state_link *state = &thread->states[i];
        if (!can_be_borrowed(state) || running_cframe(state->address)) {
            frames_of_thread(state->address, false);
            reading->has_borrowed |= can_be_borrowed(state);
        }
        if (!innermost && reading->stack.depth)
            innermost = state->address;
        reading->holds_gil |= state->gil && read_int(state->gil + layout->gil_locked) > 0
                           && has_state(thread, read_word(state->gil + layout->gil_holder));
        reading->in_python |= HAS(thread_attached) ? read_int(state->address + layout->thread_attached) == ATTACHED
                                                   : reading->holds_gil;
    }
    if (reading->holds_gil && thread->states->gil)
        reading->gil_switches = read_word(thread->states->gil + layout->gil_switches);
    if (innermost && HAS(thread_context) && !torn) {
        u64 context = read_word(innermost + layout->thread_context);
        struct subject subject = {context, running_task(innermost, context), thread->pthread, innermost};
        labels_read(&subject, &target->hamt_types, &reading->labels);
    }
    reading->is_finalizing = !reading->stack.depth && thread->tid == target->pid && read_word(layout->runtime + layout->runtime_finalizing);
    bool whole = !torn;
    if (whole) {
        read_name(thread, &reading->name);
        if (want_locals)
            locals_read(reading->stack.depth, &reading->locals);
        reading->waits_for_gil = want_gil_wait && !reading->in_python && waits_on_gil_condition(thread);
    }
    if (!whole)
        runtime_doubt_code(target);
    if (whole || !thread->recipe.size)
        snapshot_save_recipe(&thread->recipe, motion);
    return whole;
}
