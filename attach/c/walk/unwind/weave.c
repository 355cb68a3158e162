#include "weave.h"

struct loom {
    const struct unwinder *u;
    const struct python_side *python;
    struct woven *out;
    u32 count, placed; /* of all frames, and of Python's */
    bool is_collection_due;
    /* Only where frames have no anchors: */
    const struct native_frame *eval; /* a frame of the evaluation loop in the middle of a call, if there is one */
    u32 first_paired; /* the index of the native frame that runs the innermost Python frame */
};

static void add(struct loom *loom, enum strand strand, u32 index) {
    loom->out[loom->count++] = (struct woven){strand, index};
}

static void add_collection(struct loom *loom) {
    if (loom->is_collection_due && loom->placed == loom->python->inside_collection) {
        add(loom, STRAND_STAND_IN, STAND_IN_COLLECTING);
        loom->is_collection_due = false;
    }
}

static void add_python(struct loom *loom) {
    add_collection(loom);
    add(loom, STRAND_PYTHON, loom->placed++);
}

static bool contains(const struct native_frame *frame, u64 address) {
    return frame->low <= address && address < frame->high;
}

static bool starts_stacks(const struct loom *loom, const struct native_frame *frame) {
    return frame->image && loom->u->images.items[frame->image - 1]->starts_stacks;
}

/* The loop's cold part has no exported name. It is known by being split off, and by the size of its frame. */
static bool is_eval(const struct loom *loom, const struct native_frame *frame) {
    const struct native_frame *eval = loom->eval;
    return frame->bias + frame->function == loom->python->eval_function ||
           (eval && frame->is_split_off && frame->image == eval->image &&
            frame->high - frame->low == eval->high - eval->low);
}

/* Without anchors, each call of the loop runs one frame. The innermost call may not have linked its frame yet, or no
 * longer. So they are paired from the outermost, and only if all are there and the counts agree. */
static bool pair_with_evals(struct loom *loom) {
    const struct unwinder *u = loom->u;
    const struct native_frame *frames = u->frames;
    for (u32 i = u->depth; i-- && !loom->eval;)
        loom->eval = is_eval(loom, &frames[i]) && frames[i].high > frames[i].low ? &frames[i] : NULL;
    u32 evals = 0, end = 0;
    for (loom->first_paired = u->depth; end < u->depth && !(evals && starts_stacks(loom, &frames[end])); end++)
        if (is_eval(loom, &frames[end]) && !evals++)
            loom->first_paired = end;
    bool are_all_there = (u->ending == AT_ROOT || end < u->depth) && !loom->python->is_truncated;
    bool is_sure = are_all_there && evals - loom->python->depth <= 1;
    loom->first_paired += is_sure && evals > loom->python->depth;
    return is_sure;
}

u32 weave(const struct unwinder *u, const struct python_side *python, struct woven out[MAX_WOVEN]) {
    struct loom loom = {u, python, out, .is_collection_due = python->is_collecting};
    bool by_pairing = python->depth && !python->anchors, is_complete = u->ending == AT_ROOT;
    u32 depth = u->depth;
    if (by_pairing && !pair_with_evals(&loom)) {
        depth = loom.first_paired < depth || !is_complete ? loom.first_paired : 0;
        is_complete = false;
    }
    struct loom at_last_match = loom;
    for (u32 i = 0; i < depth; i++) {
        const struct native_frame *frame = &u->frames[i];
        if (python->depth && loom.placed == python->depth && (python->is_truncated || starts_stacks(&loom, frame))) {
            is_complete = true;
            break;
        }
        u32 before = loom.placed;
        if (by_pairing && i >= loom.first_paired && loom.placed < python->depth && is_eval(&loom, frame))
            add_python(&loom);
        while (!by_pairing && loom.placed < python->depth && contains(frame, python->anchors[loom.placed]))
            add_python(&loom);
        if (loom.placed > before)
            at_last_match = loom;
        else
            frame->image ? add(&loom, STRAND_NATIVE, i) : add(&loom, STRAND_STAND_IN, STAND_IN_GENERATED);
        if (contains(frame, python->collection_anchor))
            add_collection(&loom);
    }
    if (is_complete && loom.placed < python->depth) { /* an anchor is in no frame, so the order after it is unknown */
        loom = at_last_match;
        is_complete = false;
    }
    if (!is_complete)
        add(&loom, STRAND_STAND_IN, STAND_IN_NATIVE_GAP);
    while (loom.placed < python->depth)
        add_python(&loom);
    add_collection(&loom);
    return loom.count;
}
