#include "frames.h"

#include <string.h>

#include "coroutines.h"

void frames_begin(struct walker *w, struct stack *into, const struct evidence *under) {
    w->stack = into;
    w->stack->depth = w->place_count = 0;
    w->stack->truncated = false;
    w->evidence = *under;
    u64 last_word = MAX(MAX(w->layout->frame_previous, w->layout->frame_code), w->layout->frame_globals);
    w->header_size = HAS(w, frame_lasti)
                         ? MAX(last_word + 8, w->layout->frame_lasti + 4)
                         : MAX(MAX(last_word, w->layout->frame_instruction) + 8, w->layout->frame_owner + 1);
}

static u64 bytecode_of(struct walker *w, u64 frame, u64 code) {
    u32 copy = HAS(w, frame_bytecode_copy) ? GET_INT(w, frame, frame_bytecode_copy) : 0;
    if (!copy)
        return code + w->layout->code_bytecode;
    return read_word(w, GET_WORD(w, code, code_copies) + w->layout->copies_items + 8 * (u64)copy);
}

/* Finds the instruction's offset. Returns false for a frame that has not started, which Python does not show either. */
static bool find_offset(struct walker *w, const struct link *link, const struct code *code, i32 *out) {
    if (HAS(w, frame_lasti)) {
        w->torn |= link->position < -1;
        *out = link->position * w->layout->lasti_unit;
        return true;
    }
    i64 offset = link->position - bytecode_of(w, link->frame, link->code);
    w->torn |= offset < -CODE_UNIT || offset > code->bytecode_size;
    *out = offset;
    return link->owner == w->layout->owner_generator || offset >= code->first_traceable;
}

#define FIELD(type, header, name) \
    ({ \
        type value; \
        memcpy(&value, (header) + w->layout->name, sizeof value); \
        value; \
    })

/* Fills `link` from the frame's header, and returns the calling frame. */
static u64 read_link(struct walker *w, u64 frame, struct link *link) {
    const u8 *header = read_struct(w, frame, w->header_size);
    if (!header) {
        *link = (struct link){0};
        return 0;
    }
    *link = (struct link){
        .frame = frame,
        .code = FIELD(u64, header, frame_code) & ~(u64)REFERENCE_TAGS,
        .globals = FIELD(u64, header, frame_globals),
        .position = HAS(w, frame_lasti) ? FIELD(i32, header, frame_lasti) : FIELD(i64, header, frame_instruction),
        .owner = HAS(w, frame_owner) ? header[w->layout->frame_owner] : 0,
    };
    return FIELD(u64, header, frame_previous);
}

/* While Python 3.9 throws into a chain of awaits, as to cancel a task, it links the frame that it resumes only to the
 * one that awaits it. That one has no caller and is not executing, though its generator counts as running. */
static bool is_thrown_through(struct walker *w, u64 frame) {
    u64 generator =
        HAS(w, frame_executing) && !GET_BYTE(w, frame, frame_executing) ? GET_WORD(w, frame, frame_generator) : 0;
    return generator && GET_BYTE(w, generator, generator_running);
}

/* Follows a chain of frames into `links`, and returns their count. It skips shims, the evaluation loop's own frames. */
static u32 follow_chain(struct walker *w, u64 frame, u64 cframe, bool ends_in_shim) {
    u32 count = 0;
    u64 landmark = 0;
    for (u32 steps = 1; frame && !w->torn && count < MAX_LINKS; steps++) {
        /* Brent's cycle detection: a cycle returns to the landmark, which moves at each power of two. */
        w->torn |= frame == landmark || steps > 2 * MAX_LINKS + 2;
        if (!(steps & (steps - 1)))
            landmark = frame;

        u64 caller = read_link(w, frame, &w->links[count]);
        bool is_shim = HAS(w, owner_shim) && w->links[count].owner >= w->layout->owner_shim;
        count += !is_shim;

        /* The evaluation loop links and unlinks a frame in several stores. Between them, the chain ends early or leads
         * to a stale frame, and disagrees with the chain of _PyCFrames. */
        if (cframe && (is_shim || (HAS(w, frame_is_entry) && GET_BYTE(w, frame, frame_is_entry)))) {
            u64 outer = GET_WORD(w, cframe, cframe_previous);
            w->torn |= caller != GET_WORD(w, outer, cframe_frame);
            cframe = 0;
        }
        w->torn |= !caller && (cframe || (ends_in_shim && !is_shim));
        /* Before 3.11 a frame that has returned has no caller either, so the outermost must be executing. */
        w->torn |= !caller && HAS(w, frame_state) && GET_BYTE(w, frame, frame_state) != w->layout->state_executing;
        w->torn |=
            !caller && HAS(w, frame_executing) && !GET_BYTE(w, frame, frame_executing) && !is_thrown_through(w, frame);
        frame = caller;
    }
    return count;
}

/* Turns links into frames and places. The innermost frame's code is read even if it is settled. */
static void read_links(struct walker *w, u32 count, bool borrow) {
    for (struct link *link = w->links; link < w->links + count && !w->torn; link++)
        link->number = code_if_known(w, &w->evidence, link->code, link == w->links ? 0 : link->globals);
    snapshot_fetch_expected(w);
    w->stack->truncated |= !borrow && count == MAX_LINKS;
    for (struct link *link = w->links; link < w->links + count && !w->torn && w->place_count < MAX_PLACES; link++) {
        u32 number = link->number ?: code_read(w, &w->evidence, link->code, link->globals);
        struct code *code = number ? code_numbered(w, number) : NULL;
        i32 offset;
        if (!code || !find_offset(w, link, code, &offset))
            continue;
        if (!borrow && w->stack->depth == MAX_DEPTH) {
            w->stack->truncated = true;
            return;
        }
        w->places[w->place_count++] =
            (struct place){link->frame, link->code, code->marks, code->marks ? code->identity : 0};
        if (!borrow)
            w->stack->frames[w->stack->depth++] = (struct frame){code->sent_as, offset};
    }
}

static u32 follow_thread(struct walker *w, u64 thread_state) {
    u64 cframe = HAS(w, cframe_frame) ? GET_WORD(w, thread_state, thread_cframe) : 0;
    u64 frame = read_word(w, cframe ? cframe + w->layout->cframe_frame : thread_state + w->layout->thread_frame);
    return follow_chain(w, frame, cframe, HAS(w, owner_shim));
}

/* JIT-compiled code updates its frame's instruction only when it calls Python, so as innermost frame it has no line. */
void frames_of_thread(struct walker *w, u64 thread_state, bool borrow) {
    u32 innermost = w->stack->depth, place = w->place_count, count = follow_thread(w, thread_state);
    w->stack->truncated |= !borrow && count && is_thrown_through(w, w->links[count - 1].frame);
    read_links(w, count, borrow);
    if (w->stack->depth > innermost && w->places[place].frame == w->links->frame && HAS(w, thread_executor) &&
        GET_WORD(w, thread_state, thread_executor))
        w->stack->frames[innermost].offset = NO_LINE;
}

u64 frames_innermost(struct walker *w, u64 state, u64 *cframe) {
    *cframe = HAS(w, thread_cframe) ? GET_WORD(w, state, thread_cframe) : 0;
    return read_word(w, HAS(w, cframe_frame) ? *cframe + w->layout->cframe_frame : state + w->layout->thread_frame);
}

bool frames_have_anchors(const struct layout *layout) {
    return layout->owner_shim != ABSENT || layout->frame_is_entry != ABSENT;
}

/* From 3.12 on, each call of the evaluation loop links a shim from its own C frame below the frames that it runs.
 * On 3.11 it links a _PyCFrame, which serves the frames down to an entry frame. */
void frames_find_anchors(struct walker *w, u64 thread_state, u32 first) {
    if (!frames_have_anchors(w->layout))
        return;
    u64 cframe, frame = frames_innermost(w, thread_state, &cframe);
    u32 anchored = first, passed = first;
    for (u32 steps = 0; frame && anchored < w->stack->depth && steps < 2 * MAX_LINKS && !w->torn; steps++) {
        passed += passed < w->stack->depth && w->places[passed].frame == frame;
        bool is_last = HAS(w, owner_shim) ? GET_BYTE(w, frame, frame_owner) >= w->layout->owner_shim
                                          : GET_BYTE(w, frame, frame_is_entry);
        while (is_last && anchored < passed)
            w->stack->anchors[anchored++] = HAS(w, owner_shim) ? frame : cframe;
        if (is_last && !HAS(w, owner_shim))
            cframe = GET_WORD(w, cframe, cframe_previous);
        frame = GET_WORD(w, frame, frame_previous);
    }
    while (anchored < w->stack->depth)
        w->stack->anchors[anchored++] = 0;
}

u32 frames_peek(struct walker *w, u64 thread_state, struct place *inner, u32 most) {
    u32 count = follow_thread(w, thread_state);
    for (u32 i = 0; i < MIN(count, most); i++)
        inner[i] = (struct place){w->links[i].frame, w->links[i].code, 0, 0};
    return MIN(count, most);
}

/* Shims live on the C stack, which greenlet moves away, so it removes them from a suspended greenlet's chain. */
void frames_of_greenlet(struct walker *w, u64 frame_object) {
    w->torn |= type_of(w, frame_object) != w->layout->frame_type;
    u64 frame = HAS(w, frame_of_object) ? GET_WORD(w, frame_object, frame_of_object) : frame_object;
    read_links(w, follow_chain(w, frame, 0, false), false);
}

bool frames_of_coroutine(struct walker *w, u64 coroutine, bool borrow) {
    u32 count = 0;
    for (u64 frame; count < MAX_AWAITS && (frame = suspended_frame(w, coroutine)); coroutine = awaited_in(w, frame))
        w->awaiting[count++] = frame;
    for (u32 i = 0; i < count; i++)
        read_link(w, w->awaiting[count - 1 - i], &w->links[i]);
    read_links(w, count, borrow);
    return count;
}
