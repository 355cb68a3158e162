#include "garbage.h"

#include "frames.h"

#define LINKS 16 /* an object's links come before it: to the next object, and then to the previous one */
#define BELOW (16 << 10) /* how much C stack may lie between the innermost anchor and the collector */
#define ABOVE (2 << 10) /* and above the outermost, if the collection began with no Python frame */
#define NEARBY 512 /* the collector's lists are all within this distance of each other */
#define MAX_LANDMARKS 64
#define STATE_WORDS 10 /* how far a free-threaded collector's garbage can be from the start of its state */
#define BLANK_WORDS 7
#define DOUBTFUL_CALLS 4
#define FIRST_SERIAL 1

void garbage_read_chain(struct walker *w, u64 state, struct chain *chain) {
    u64 cframe, frame = frames_innermost(w, state, &cframe);
    u32 anchored = chain->count = 0;
    for (; frame && chain->count < MAX_GC_FRAMES && !w->torn; frame = GET_WORD(w, frame, frame_previous)) {
        bool is_shim = HAS(w, owner_shim) && GET_BYTE(w, frame, frame_owner) >= w->layout->owner_shim;
        u64 code = is_shim ? 0 : GET_WORD(w, frame, frame_code) & ~(u64)REFERENCE_TAGS;
        chain->calls[chain->count++] = (struct call){frame, code, HAS(w, owner_shim) ? 0 : cframe};
        /* The base frame of 3.15 is a shim too, but is in the thread state. */
        while (is_shim && frame - state >= PAGE && anchored < chain->count)
            chain->calls[anchored++].anchor = frame;
        if (cframe && !HAS(w, owner_shim) && (!HAS(w, frame_is_entry) || GET_BYTE(w, frame, frame_is_entry))) {
            cframe = GET_WORD(w, cframe, cframe_previous);
            cframe = cframe == state + w->layout->thread_root_cframe ? 0 : cframe;
        }
    }
    /* On 3.10 a call that ends unlinks its _PyCFrame before its frame. Each frame then seems to have its caller's. */
    if (HAS(w, thread_cframe) && HAS(w, frame_lasti) && chain->count && !chain->calls[chain->count - 1].anchor)
        for (u32 i = chain->count; i--;)
            chain->calls[i].anchor = i ? chain->calls[i - 1].anchor : 0;
}

/* A word of a C stack may be anything, so a failure to follow it means nothing. */
static u64 peek(struct walker *w, u64 address) {
    u64 word = read_word(w, address);
    w->torn = false;
    return word;
}

/* On 3.9 the call that runs a frame keeps the frame's address, so that serves as its anchor. */
static bool find_anchors_below(struct walker *w, u64 top, struct chain *chain) {
    u32 left = chain->count;
    for (u64 at = top / 8 * 8 - 8; left && top - at <= MAX_GC_STACK && !w->torn; at -= 8)
        if (read_word(w, at) == chain->calls[left - 1].frame)
            chain->calls[--left].anchor = at;
    w->torn = false;
    return !left;
}

/* The C library puts a thread's descriptor above its stack, except for the first thread. */
static void find_anchors(struct walker *w, u64 state, struct chain *chain) {
    u64 pthread = GET_WORD(w, state, thread_pthread);
    bool may_be_first = GET_WORD(w, state, thread_serial) == FIRST_SERIAL;
    w->torn = w->torn || !((may_be_first && find_anchors_below(w, w->layout->main_stack, chain)) ||
                           find_anchors_below(w, pthread, chain));
}

bool garbage_ends_are_flagged(struct walker *w, u64 list) {
    u64 first = read_word(w, list) & ~LINK_FLAGS, last = read_word(w, list + 8) & ~LINK_FLAGS;
    return (read_word(w, first + 8) | read_word(w, last + 8)) & w->layout->flag_collected;
}

/* Returns the last object of the list that would have its head here, or 0 if these words cannot be such a head. */
static u64 last_of(struct walker *w, u64 list) {
    u64 first = peek(w, list) & ~LINK_FLAGS, last = peek(w, list + 8);
    return first >= PAGE && last >= PAGE && !((first | last) % LINKS) && last - list + PAGE > 2 * PAGE ? last : 0;
}

static u64 list_between(struct walker *w, u64 start, u64 end) {
    for (u64 at = start; at < end; at += 8)
        snapshot_expect(w, last_of(w, at), LINKS);
    snapshot_fetch_expected(w);
    for (u64 at = start, last; at < end; at += 8) {
        bool is_list = (last = last_of(w, at)) && (peek(w, last) & ~LINK_FLAGS) == at;
        if (is_list && garbage_ends_are_flagged(w, at) && !w->torn)
            return at;
        w->torn = false;
    }
    return 0;
}

/* A free-threaded collector has a struct that no header declares. It has the interpreter and the collector's state,
 * at least two more words, a count of survivors, the first object of the garbage, and a list that is nearly always
 * empty. A finished collection leaves no object there. */
static u64 worklist_after(struct walker *w, u64 at) {
    for (u64 list = at + 32; list < at + 8 * STATE_WORDS; list += 8) {
        u64 survivors = peek(w, list - 8);
        u64 object = survivors && survivors <= UINT32_MAX && !peek(w, list + 8) ? peek(w, list) : 0;
        if (object && peek(w, object + w->layout->object_gc_bits) & w->layout->flag_collected)
            return list;
    }
    return 0;
}

/* That struct is blank until the collector counts the survivors, of which a finished collection always has some. */
static u64 blank_state_at(struct walker *w, u64 at) {
    for (u64 word = at + 16; word < at + 8 * BLANK_WORDS; word += 8)
        if (peek(w, word))
            return 0;
    return at;
}

/* Following every word would take thousands of reads, so only those near a *landmark* are followed. With a GIL, that
 * is an empty list, which points to itself: the collector nearly always has one. */
static u64 search(struct walker *w, u64 start, u64 end, u64 gc, enum sought sought) {
    u64 searched = 0, found = 0;
    u32 landmarks = 0;
    for (u64 page = start / PAGE * PAGE; page < end && !found; page += PAGE) {
        u64 words[PAGE / 8];
        read_bytes(w, page, words, PAGE);
        w->torn = false;
        for (u64 i = 0, at = page; i < PAGE / 8 && !found; i++, at += 8) {
            if (at < start || at >= end || words[i] != (HAS(w, object_gc_bits) ? gc : at))
                continue;
            if ((w->torn = ++landmarks > MAX_LANDMARKS))
                return 0;
            found = !HAS(w, object_gc_bits) ? list_between(w, MAX(searched, at - NEARBY), at + NEARBY)
                    : peek(w, at - 8) != gc - w->layout->interp_gc ? 0
                    : sought == GARBAGE                            ? worklist_after(w, at)
                                                                   : blank_state_at(w, at);
            searched = at + NEARBY;
        }
    }
    return found;
}

u64 garbage_find(struct walker *w, u64 state, u64 gc, struct chain *chain, enum sought sought) {
    if (HAS(w, main_stack) && chain->count)
        find_anchors(w, state, chain);
    u64 inner = UINT64_MAX, outer = 0;
    for (const struct call *call = chain->calls; call < chain->calls + chain->count; call++) {
        inner = MIN(inner, call->anchor ?: UINT64_MAX);
        outer = MAX(outer, call->anchor);
    }
    w->torn |= outer && (inner < BELOW + PAGE || outer > INT64_MAX);
    if (w->torn || !outer)
        return 0;
    u64 start = inner - BELOW, end = MIN(outer + ABOVE, start + MAX_GC_STACK);
    snapshot_expect(w, start / PAGE * PAGE, (end / PAGE - start / PAGE + 1) * PAGE);
    snapshot_fetch_expected(w);
    u64 found = search(w, start, end, gc, sought);
    w->torn |= !found && end < outer + ABOVE;
    return found;
}

/* While an object's finalizer runs, the object is the last in one of the collector's lists. */
static bool is_finalizer(struct walker *w, const struct call *call, u64 list) {
    u64 self = size_of(w, GET_WORD(w, call->code, code_locals)) ? GET_WORD(w, call->frame, frame_locals) : 0;
    return self && peek(w, self - LINKS) - list + NEARBY <= 2 * NEARBY;
}

/* On 3.9 an anchor can be a leftover of an earlier call, and so too high. A finalizer that lies just outside by its
 * anchor is therefore inside. */
u32 garbage_calls_inside(struct walker *w, const struct chain *chain, u64 list) {
    u32 inside = 0;
    while (inside < chain->count && chain->calls[inside].anchor < list)
        inside++;
    for (u32 i = MIN(inside + DOUBTFUL_CALLS, chain->count); HAS(w, main_stack) && i > inside; i--)
        if (is_finalizer(w, &chain->calls[i - 1], list))
            return i;
    return inside;
}
