#include "passes.h"

#include <string.h>

#define STOPPED_PASSES 4
#define MOVING_PASSES 5
#define GLIMPSE_PASSES 6
#define AGREEMENTS 16
#define PROVEN_READINGS 4096

/* Passes alternate between these two, so that each can be compared with the one before. */
static struct reading readings[2];
struct reading *reading = readings;

static bool read_pass(struct thread *thread, enum motion motion) {
    reading = &readings[reading == readings];
    return runtime_read(thread, motion, reading);
}

/* Where the collection's frame is in the stack, counted from 1; or 0. Its generation is among the labels. */
static u64 collection_place(const struct reading *of) {
    return of->collection.is_running ? of->collection.inner_frames + 1 : 0;
}

/* Whether the last two passes agree. The innermost frame's instruction counts only with `to_the_instruction`. */
static bool passes_agree(bool to_the_instruction) {
    const struct stack *a = &readings[0].stack, *b = &readings[1].stack;
    return a->depth == b->depth && buffer_equal(&readings[0].labels, &readings[1].labels) &&
           buffer_equal(&readings[0].name, &readings[1].name) &&
           collection_place(&readings[0]) == collection_place(&readings[1]) &&
           (!a->depth || (a->frames[0].code == b->frames[0].code &&
                          (!to_the_instruction || a->frames[0].offset == b->frames[0].offset) &&
                          !memcmp(a->frames + 1, b->frames + 1, (a->depth - 1) * sizeof *a->frames)));
}

static u64 labels_digest(void) {
    return mix(hash_bytes(reading->labels.data, reading->labels.size), collection_place(reading));
}

u64 reading_digest(void) {
    return mix(hash_bytes((u8 *)reading->stack.frames, reading->stack.depth * sizeof(struct frame)), labels_digest());
}

static u64 proven[PROVEN_READINGS];

bool reading_is_proven(u64 digest) {
    return proven[digest % PROVEN_READINGS] == digest;
}

void reading_prove(u64 digest) {
    proven[digest % PROVEN_READINGS] = digest;
}

bool passes_read_still(struct thread *thread) {
    for (int pass = 0; pass < STOPPED_PASSES && read_pass(thread, STILL); pass++) {
        /* One pass is enough, with two exceptions. Unless the thread holds the GIL, others may be changing its labels.
         * And a shared state's frames may be those of a thread that entered or left it during the pass. */
        bool is_certain = (reading->held_gil || !reading->has_changing_labels) && !reading->has_shared_state;
        if (is_certain || (pass && passes_agree(true)))
            return true;
    }
    return false;
}

/* A thread outside Python cannot change its frames, so it needs no stop, which could cut a system call short. Nothing
 * shows that it stayed outside, so PROVING_PASSES must agree, unless the reading is already proven. */
bool passes_read_outside_python(struct thread *thread) {
    u64 digest = 0;
    for (int pass = 0; pass < PROVING_PASSES; pass++) {
        if (!read_pass(thread, MOVING) || (pass && !passes_agree(true)) || reading->in_python) {
            runtime_disown_reading(thread->target);
            return false;
        }
        if (pass == 1) {
            digest = reading_digest();
            if (reading_is_proven(digest))
                break;
        }
    }
    reading_prove(digest);
    return true;
}

/* Two whole passes must agree on all but the frames. An innermost function is one that ran just now in any case. */
bool passes_read_for_glimpse(struct thread *thread) {
    u64 previous = 0;
    for (int pass = 0; pass < GLIMPSE_PASSES; pass++) {
        if (!read_pass(thread, MOVING))
            continue;
        u64 digest = mix(labels_digest(), hash_bytes((u8 *)reading->held.locks, reading->held.count * sizeof(u64)));
        if (digest == previous)
            return true;
        previous = digest;
    }
    runtime_doubt_code(thread->target);
    return false;
}

/* Like reading_digest, but ignores the innermost frame's instruction. */
static u64 moving_digest(void) {
    const struct stack *stack = &reading->stack;
    u64 callers = hash_bytes((u8 *)(stack->frames + 1), (MAX(stack->depth, 1) - 1) * sizeof(struct frame));
    return mix(mix(callers, stack->depth ? stack->frames[0].code : 0), labels_digest());
}

/* Two passes in a row must agree. One is enough for a reading on which two have already agreed AGREEMENTS times. */
bool passes_read_moving(struct thread *thread) {
    static struct {
        u64 digest, agreements;
    } known[PROVEN_READINGS];
    bool previous = false;
    for (int pass = 0; pass < MOVING_PASSES; pass++) {
        bool whole = read_pass(thread, MOVING);
        if (whole && !thread->state_count)
            return true;
        u64 digest = whole ? moving_digest() : 0;
        typeof(*known) *entry = &known[digest % PROVEN_READINGS];
        if (whole && entry->digest == digest && entry->agreements == AGREEMENTS)
            return true;
        if (whole && previous && passes_agree(false)) {
            *entry = (typeof(*known)){digest, entry->digest == digest ? entry->agreements + 1 : 1};
            return true;
        }
        if (pass)
            runtime_doubt_code(thread->target);
        previous = whole;
    }
    return false;
}
