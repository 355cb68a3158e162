#include "locks.h"

#include "attributes.h"
#include "code.h"
#include "coroutines.h"
#include "locals.h"
#include "naming.h"

#define WORD 8
#define MORE_BITS 64 /* in a number of an exception table */

static u32 waiting_mark(struct walker *w) {
    return PATTERN(w, "wait", "threading.py");
}

void locks_prepare(struct walker *w) {
    waiting_mark(w);
}

/* The object of a method on a value stack. From Python 3.14 on, `with` keeps the two in two slots, as calls do. */
static u64 object_of_method(struct walker *w, const u64 *slots, u32 at, u32 count) {
    u64 type = slots[at] ? type_of(w, slots[at]) : 0;
    if (type == w->layout->builtin_type || type == w->layout->builtin_method_type)
        return GET_WORD(w, slots[at], builtin_self);
    if (type == w->layout->method_type)
        return GET_WORD(w, slots[at], method_self);
    bool is_unbound = type == w->layout->method_descriptor_type || type == w->layout->function_type;
    return is_unbound && at + 1 < count ? slots[at + 1] : 0;
}

/* Each such object begins with a pointer to its semaphore, or else with a byte on which its waiters are parked. A
 * parked thread's semaphore follows that byte's address. Slots above the stack's top are stale, so the lowest match
 * wins. */
u64 lock_slept_on(struct walker *w, u64 futex) {
    u64 slots[MAX_STACK_SLOTS], found = 0, parked_on = read_word(w, futex - WORD);
    w->torn = false;
    u32 count = w->stack->depth ? value_stack_copy(w, w->places, MAX_STACK_SLOTS, slots) : 0;
    for (u32 i = 0; i < 2 * count && !found; i++) {
        u64 object = i % 2 ? object_of_method(w, slots, i / 2, count) : slots[i / 2];
        if (object && (object + w->layout->object_header == parked_on || GET_WORD(w, object, object_header) == futex))
            found = object;
        w->torn = false;
    }
    return found;
}

static bool is_in_condition_wait(struct walker *w, const struct place *place) {
    return place->marks && place_has_mark(w, place, waiting_mark(w));
}

u64 lock_owner_field(const struct layout *layout, u64 lock) {
    return lock + layout->object_header + WORD;
}

static u64 next_number(struct walker *w, u64 *at, u64 end) {
    u64 number = 0;
    for (u8 byte = MORE_BITS; byte & MORE_BITS && *at < end;)
        number = number << 6 | ((byte = read_byte(w, (*at)++)) & (MORE_BITS - 1));
    return number;
}

/* An entry of the table is a range of instructions, its handler, and twice the depth that the handler keeps. */
static u32 depth_in_table(struct walker *w, u64 code, u64 instruction) {
    u64 table = GET_WORD(w, code, code_handlers), at = table + w->layout->bytes_data;
    for (u64 end = at + MIN(size_of(w, table), MAX_HANDLER_TABLE); at < end && !w->torn;) {
        u64 start = next_number(w, &at, end), length = next_number(w, &at, end);
        next_number(w, &at, end);
        u64 depth = next_number(w, &at, end) >> 1;
        if (instruction < start + length)
            return instruction >= start && !w->torn ? MIN(depth, MAX_STACK_SLOTS) : 0;
    }
    return 0;
}

/* How many slots of its value stack the frame would keep if an exception came now. Each `with` block that has been
 * entered, and not left, has its slots among those. */
static u32 guarded_depth(struct walker *w, const struct place *place, struct frame frame) {
    if (!HAS(w, code_handlers)) {
        u32 count = GET_INT(w, place->frame, frame_block_count);
        return count ? GET_INT(w, place->frame + (count - 1) * w->layout->block_size, frame_block_level) : 0;
    }
    const u32 *known = table_find(&w->guarded_depths, frame.code, frame.offset);
    u32 depth = known ? *known - 1 : frame.offset < 0 ? 0 : depth_in_table(w, place->code, frame.offset / CODE_UNIT);
    if (!known && !w->torn)
        *table_entry(&w->guarded_depths, frame.code, frame.offset) = depth + 1;
    return depth;
}

/* A comprehension's handler also keeps the operands of the call around it, which may be a lock's other methods. */
static bool is_exit(struct walker *w, u64 method) {
    if (type_of(w, method) == w->layout->method_type)
        method = GET_WORD(w, method, method_function);
    u64 type = type_of(w, method);
    if (type == w->layout->function_type)
        return str_ends_in(w, GET_WORD(w, GET_WORD(w, method, function_code), code_name), '.',
                           &(struct name)NAME("__exit__"));
    u64 definition = type == w->layout->method_descriptor_type ? GET_WORD(w, method, descriptor_method)
                                                               : GET_WORD(w, method, builtin_method);
    return c_string_equals(w, GET_WORD(w, definition, method_name), "__exit__");
}

static bool mentions(struct walker *w, u64 code, const struct name *wanted) {
    for (u64 i = 0, name; i < MAX_SCAN && (name = object_item(w, GET_WORD(w, code, code_names), TUPLE, i)); i++)
        if (str_matches(w, name, wanted))
            return true;
    return w->torn;
}

/* `key` identifies the code, for the cache. */
static bool mentions_release(struct walker *w, u64 code, u64 key) {
    const u32 *known = table_find(&w->guarded_depths, key, WHOLE_CODE);
    bool does = known ? *known - 1 : mentions(w, code, &(struct name)NAME("release"));
    if (!known && !w->torn)
        *table_entry(&w->guarded_depths, key, WHOLE_CODE) = does + 1;
    return does;
}

static u64 lock_of_condition(struct walker *w, u64 condition) {
    return condition ? object_attribute(w, condition, &(struct name)NAME("_lock")) : 0;
}

/* Drops the locks that this frame may have released. Those from `own` on are of its own blocks. */
static void drop_released(struct walker *w, const struct place *place, u64 key, u32 own, struct held *held) {
    u64 condition = 0;
    if (is_in_condition_wait(w, place))
        local_named(w, place, &(struct name)NAME("self"), &condition);
    u64 waited_on = lock_of_condition(w, condition);
    bool may_release = mentions_release(w, place->code, key), is_unknown = w->torn;
    u32 kept = 0;
    for (u32 i = 0; i < held->count && !is_unknown; i++)
        if (held->locks[i] != waited_on &&
            !(may_release && (i >= own || naming_reaches(w, place, key, held->locks[i]))))
            held->locks[kept++] = held->locks[i];
    held->count = kept;
}

/* A `contextmanager` is suspended inside its own `with` blocks for as long as its user is in the outer one. */
static void add_held(struct walker *w, const struct place *place, u64 key, u32 depth, int *generators_left,
                     struct held *held) {
    u64 slots[MAX_STACK_SLOTS], frame;
    u32 count = depth ? value_stack_copy(w, place, depth, slots) : 0, before = held->count;
    for (u32 i = 0; i < count; i++) {
        w->torn = false;
        u64 manager = object_of_method(w, slots, i, count);
        if (!manager || !is_exit(w, slots[i]))
            continue;
        if (type_is_named(w, type_of(w, manager), "Condition"))
            manager = lock_of_condition(w, manager);
        if (type_is_named(w, type_of(w, manager), "_thread.lock") && held->count < MAX_HELD_LOCKS) {
            held->locks[held->count++] = manager;
        } else if (type_is_named(w, type_of(w, manager), "_GeneratorContextManager") && (*generators_left)-- > 0 &&
                   (frame = suspended_frame(w, object_attribute(w, manager, &(struct name)NAME("gen"))))) {
            struct place inner = place_of_frame(w, frame);
            u64 inner_key = mix(inner.code, GET_WORD(w, inner.code, code_names));
            add_held(w, &inner, inner_key, suspended_depth(w, &inner), generators_left, held);
            before = MIN(before, held->count);
        }
    }
    w->torn = false;
    if (held->count)
        drop_released(w, place, key, before, held);
    w->torn = false;
}

void locks_find_held(struct walker *w, struct held *held) {
    int generators_left = MAX_GENERATORS;
    held->count = 0;
    for (u32 i = w->stack->depth; i--;) {
        struct frame frame = w->stack->frames[i];
        add_held(w, &w->places[i], frame.code, guarded_depth(w, &w->places[i], frame), &generators_left, held);
    }
}

bool lock_is_among(const struct held *held, u64 lock) {
    for (u32 i = 0; i < held->count; i++)
        if (held->locks[i] == lock)
            return true;
    return false;
}

/* A function that calls `acquire` inside its own block for the same lock expects another thread to release it. */
static bool is_signal(struct walker *w, u64 lock) {
    struct held held = {0};
    struct frame frame = *w->stack->frames;
    add_held(w, w->places, frame.code, guarded_depth(w, w->places, frame), &(int){0}, &held);
    return lock_is_among(&held, lock) && mentions(w, w->places->code, &(struct name)NAME("acquire"));
}

/* Condition.wait sleeps on a lock of its own making, which stands for a notification. */
enum ownership lock_ownership(struct walker *w, u64 lock) {
    u64 waiter = 0;
    if (is_in_condition_wait(w, w->places))
        local_named(w, w->places, &(struct name)NAME("waiter"), &waiter);
    enum ownership ownership = lock == waiter || is_signal(w, lock)                 ? NO_OWNER
                               : type_is_named(w, type_of(w, lock), "_thread.lock") ? OWNED_BY_BLOCK
                               : derives_from(w, lock, "_thread.RLock")             ? OWNED_BY_RECORD
                                                                                    : NO_OWNER;
    ownership = w->torn ? NO_OWNER : ownership;
    w->torn = false;
    return ownership;
}
