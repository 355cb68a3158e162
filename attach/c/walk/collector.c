#include "collector.h"

#include "attributes.h"
#include "garbage.h"

#define GENERATIONS 3
#define MAX_WRAPPERS 4
#define MAX_ARGUMENTS 4
#define MAX_STATS 2048 /* bytes */

struct callbacks {
    u32 count;
    bool has_others; /* some are not written in Python, so no frame shows that they run */
    u64 codes[MAX_GC_CALLBACKS];
};

bool collector_is_running(struct walker *w, u64 interpreter) {
    return HAS(w, interp_gc) && GET_INT(w, interpreter + w->layout->interp_gc, gc_collecting) == 1;
}

static u64 generation_at(struct walker *w, u64 gc, u32 index) {
    return gc + w->layout->gc_generations + index * w->layout->generation_size;
}

static i32 count_of(struct walker *w, u64 gc, u32 index) {
    return GET_INT(w, generation_at(w, gc, index), generation_count);
}

/* A collection begins by clearing the counts of the generations that it covers, and raising the next one's. */
static i32 generation_of(struct walker *w, u64 gc) {
    return HAS(w, gc_is_incremental) ? NO_GENERATION : count_of(w, gc, 1) > 0 ? 0 : count_of(w, gc, 2) > 0 ? 1 : 2;
}

/* The statistics change as each collection ends, just before gc.callbacks hear of that. */
static u32 number_of(struct walker *w, u64 gc) {
    u8 stats[MAX_STATS];
    u64 size = MIN(HAS(w, gc_stats_size) ? w->layout->gc_stats_size : w->layout->gc_stats_block, sizeof stats);
    read_bytes(w, HAS(w, gc_stats_size) ? gc + w->layout->gc_stats : GET_WORD(w, gc, gc_stats), stats, size);
    return mix(hash_bytes(stats, size), gc) | 1;
}

static bool is_marking(struct walker *w, u64 gc) {
    for (u32 index = 0; index < GENERATIONS && !HAS(w, object_gc_bits); index++)
        if (garbage_ends_are_flagged(w, generation_at(w, gc, index)))
            return true;
    return false;
}

/* An older generation's collection also takes the objects of the youngest, whose list then stays empty. */
static bool is_nothing_allocated(struct walker *w, u64 gc) {
    u64 youngest = generation_at(w, gc, 0);
    return count_of(w, gc, 0) <= 0 &&
           (HAS(w, object_gc_bits) || generation_of(w, gc) <= 0 || read_word(w, youngest) == youngest);
}

/* Looks through methods, partial functions and callable instances. Returns 0 for anything else. */
static u64 code_of(struct walker *w, u64 callable) {
    struct name of_partial = NAME("func"), of_method = NAME("__func__"), of_instance = NAME("__call__");
    for (u32 depth = 0; callable && depth < MAX_WRAPPERS; depth++) {
        u64 type = type_of(w, callable);
        if (type == w->layout->function_type)
            return GET_WORD(w, callable, function_code);
        bool is_partial = type_is_named(w, type, "functools.partial");
        callable = object_attribute(w, callable, is_partial ? &of_partial : &of_method)
                       ?: object_attribute(w, callable, &of_instance);
    }
    return 0;
}

static void read_callbacks(struct walker *w, u64 gc, struct callbacks *callbacks) {
    u64 list = GET_WORD(w, gc, gc_callbacks), size = list ? size_of(w, list) : 0;
    *callbacks = (struct callbacks){.count = MIN(size, MAX_GC_CALLBACKS), .has_others = size > MAX_GC_CALLBACKS};
    for (u32 i = 0; i < callbacks->count; i++)
        callbacks->has_others |= !(callbacks->codes[i] = code_of(w, object_item(w, list, LIST, i)));
}

static bool may_be_callback(const struct callbacks *callbacks, const struct call *call) {
    for (u32 i = 0; i < callbacks->count; i++)
        if (call->code && call->code == callbacks->codes[i])
            return true;
    return false;
}

static i32 generation_in(struct walker *w, u64 argument) {
    struct name key = NAME("generation");
    if (argument && type_of(w, argument) == w->layout->cell_type)
        argument = GET_WORD(w, argument, cell_value);
    if (argument && kind_of(w, argument) == TUPLE)
        argument = object_item(w, argument, TUPLE, -1);
    u64 number = argument ? dict_by_name(w, argument, &key, MAX_ITEMS) : 0;
    if (!number || kind_of(w, number) != INT)
        return NO_GENERATION;
    bool is_zero = HAS(w, int_tag) ? GET_WORD(w, number, int_tag) < 8 : !GET_WORD(w, number, object_size);
    u32 value = is_zero ? 0 : GET_INT(w, number, int_digits);
    return value < GENERATIONS ? (i32)value : NO_GENERATION;
}

/* Functions can share their code, as a decorator's wrappers do, so a callback must also have the collector's dict. */
static i32 generation_told_to(struct walker *w, const struct call *call) {
    u64 count = MIN(size_of(w, GET_WORD(w, call->code, code_locals)), MAX_ARGUMENTS);
    for (u64 i = 0; i < count && !w->torn; i++) {
        i32 generation = generation_in(w, GET_WORD(w, call->frame + 8 * i, frame_locals) & ~(u64)REFERENCE_TAGS);
        if (generation != NO_GENERATION)
            return generation;
    }
    return NO_GENERATION;
}

static bool may_run_callback(const struct callbacks *callbacks, const struct chain *chain) {
    for (u32 i = 0; i < chain->count; i++)
        if (may_be_callback(callbacks, &chain->calls[i]))
            return true;
    return false;
}

static bool is_suspended(struct walker *w, u64 state) {
    return GET_INT(w, state, thread_attached) >= (i32)w->layout->state_suspended;
}

/* Whether a free-threaded suspect has stopped the world to begin a collection. That spares a search of every thread. */
static bool is_beginning(struct walker *w, const struct suspect *suspect, u64 gc, struct chain *chain) {
    u64 other = GET_WORD(w, suspect->state, thread_next) ?: GET_WORD(w, suspect->interpreter, interp_threads);
    return HAS(w, thread_attached) && is_suspended(w, other) && garbage_find(w, suspect->state, gc, chain, BLANK_STATE);
}

bool collector_has_rival(struct walker *w, const struct suspect *suspect) {
    struct chain chain;
    struct callbacks callbacks;
    u64 gc = suspect->interpreter + w->layout->interp_gc, state = GET_WORD(w, suspect->interpreter, interp_threads);
    read_callbacks(w, gc, &callbacks);
    bool has_rival = false;
    for (u32 count = 1; state && !has_rival && !w->torn; state = GET_WORD(w, state, thread_next), count++) {
        has_rival = count > MAX_GC_RIVALS;
        if (state == suspect->state)
            continue;
        garbage_read_chain(w, state, &chain);
        has_rival = has_rival || callbacks.has_others || (HAS(w, thread_attached) && !is_suspended(w, state)) ||
                    may_run_callback(&callbacks, &chain) || garbage_find(w, state, gc, &chain, GARBAGE);
    }
    has_rival |= w->torn;
    w->torn = false;
    return has_rival;
}

/* The chain has frames that are not shown, such as those that have not started. */
static u32 frames_among(struct walker *w, const struct suspect *suspect, const struct chain *chain, u32 calls) {
    u32 place = suspect->first_place;
    for (u32 i = 0; i < calls && place < w->stack->depth; i++)
        place += w->places[place].frame == chain->calls[i].frame;
    return place;
}

/* Returns how many of the calls run inside the outermost of gc.callbacks, itself included, and sets its generation. */
static u32 calls_in_callback(struct walker *w, const struct callbacks *callbacks, const struct chain *chain, u32 count,
                             i32 *generation) {
    for (; count; count--) {
        const struct call *call = &chain->calls[count - 1];
        if (may_be_callback(callbacks, call) && (*generation = generation_told_to(w, call)) != NO_GENERATION)
            break;
    }
    return count;
}

static struct collection find(struct walker *w, const struct suspect *suspect) {
    u64 gc = suspect->interpreter + w->layout->interp_gc;
    struct collection none = {0};
    struct collection found = {.is_running = true,
                               .generation = generation_of(w, gc),
                               .inner_frames = suspect->first_place,
                               .number = number_of(w, gc)};
    if (is_marking(w, gc))
        return suspect->in_python ? found : none;

    struct chain chain;
    garbage_read_chain(w, suspect->state, &chain);
    u64 began_in = HAS(w, gc_frame) ? GET_WORD(w, gc, gc_frame) : 0;
    u32 inside = began_in ? 0 : chain.count; /* the most calls that can be inside the collection */
    while (inside < chain.count && chain.calls[inside].frame != began_in)
        inside++;
    if (began_in && inside == chain.count)
        return none;

    struct callbacks callbacks;
    read_callbacks(w, gc, &callbacks);
    i32 told = NO_GENERATION;
    u32 calls = calls_in_callback(w, &callbacks, &chain, inside, &told);
    bool is_undisturbed = suspect->in_python && is_nothing_allocated(w, gc) && !may_run_callback(&callbacks, &chain);
    if (calls) {
        found = (struct collection){.is_running = true, .generation = told};
    } else if (!w->torn && (found.anchor = garbage_find(w, suspect->state, gc, &chain, GARBAGE))) {
        calls = garbage_calls_inside(w, &chain, found.anchor);
    } else if (began_in) {
        if (inside || !is_undisturbed) /* the counts may still tell of the collection before */
            found = (struct collection){.is_running = true, .generation = NO_GENERATION};
    } else if (is_undisturbed) {
        found.is_presumed = !is_beginning(w, suspect, gc, &chain);
    } else {
        return none;
    }
    found.inner_frames = frames_among(w, suspect, &chain, began_in ? inside : calls);
    return found;
}

struct collection collector_find(struct walker *w, const struct suspect *suspect) {
    struct collection found = find(w, suspect);
    found = w->torn ? (struct collection){0} : found;
    w->torn = false;
    return found;
}
