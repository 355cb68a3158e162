#include "frames.h"

#include <string.h>

#include "coroutines.h"

#define MAX_LINKS (2 * MAX_DEPTH + 2) /* not every frame is shown */
#define CODE_UNIT 2
#define MAX_AWAITS 1000

struct link {
    u64 frame, code, globals;
    i64 position; /* the address of its instruction, or before 3.11 its index */
    u32 number;   /* of its code */
    u8 owner;
};

struct place places[MAX_PLACES];
u32 place_count;

static struct stack *stack;
static struct evidence evidence;
static u32 header_size; /* of a frame, up to the last field that a link has */
static struct link links[MAX_LINKS];

void frames_begin(struct stack *into, const struct evidence *under)
{
    stack = into;
    stack->depth = place_count = 0;
    stack->truncated = false;
    evidence = *under;
    u64 last_word = MAX(MAX(layout->frame_previous, layout->frame_code), layout->frame_globals);
    header_size = HAS(frame_lasti) ? MAX(last_word + 8, layout->frame_lasti + 4)
                                   : MAX(MAX(last_word, layout->frame_instruction) + 8, layout->frame_owner + 1);
}

static u64 bytecode_of(u64 frame, u64 code)
{
    u32 copy = HAS(frame_bytecode_copy) ? read_int(frame + layout->frame_bytecode_copy) : 0;
    if (!copy)
        return code + layout->code_bytecode;
    return read_word(read_word(code + layout->code_copies) + layout->copies_items + 8 * (u64)copy);
}

/* Returns false for a frame that Python itself does not show: one that has not started. */
static bool find_offset(const struct link *link, struct code *code, i32 *out)
{
    if (HAS(frame_lasti)) {
        torn |= link->position < -1;
        *out = link->position * layout->lasti_unit;
        return true;
    }
    i64 offset = link->position - bytecode_of(link->frame, link->code);
    torn |= offset < -CODE_UNIT || offset > code->bytecode_size;
    *out = offset;
    bool started = link->owner == layout->owner_generator || offset >= code->first_traceable;
    if (!started) /* it gets no place, so the heap probe would not watch for its code to be freed */
        code->checked_in = 0;
    return started;
}

#define FIELD(type, header, name) ({ type value; memcpy(&value, (header) + layout->name, sizeof value); value; })

/* Returns its caller. */
static u64 read_link(u64 frame, struct link *link)
{
    const u8 *header = read_struct(frame, header_size);
    if (!header) {
        *link = (struct link){0};
        return 0;
    }
    *link = (struct link){
        .frame = frame,
        .code = FIELD(u64, header, frame_code) & ~(u64)REFERENCE_TAGS,
        .globals = FIELD(u64, header, frame_globals),
        .position = HAS(frame_lasti) ? FIELD(i32, header, frame_lasti) : FIELD(i64, header, frame_instruction),
        .owner = HAS(frame_owner) ? header[layout->frame_owner] : 0,
    };
    return FIELD(u64, header, frame_previous);
}

/* Follows a chain of frames into `links`, passing over the evaluation loop's own. Returns their number. */
static u32 follow_chain(u64 frame, u64 cframe, bool ends_in_shim)
{
    u32 count = 0;
    u64 landmark = 0;
    for (u32 steps = 1; frame && !torn && count < MAX_LINKS; steps++) {
        /* A cycle comes back to the landmark, which moves on at each power of two. */
        torn |= frame == landmark || steps > 2 * MAX_LINKS + 2;
        if (!(steps & (steps - 1)))
            landmark = frame;

        u64 caller = read_link(frame, &links[count]);
        bool is_shim = HAS(owner_shim) && links[count].owner >= layout->owner_shim;
        count += !is_shim;

        /* The evaluation loop links and unlinks a frame in several stores. Between them the
         * chain ends early or leads to a stale frame, and disagrees with the C frames'. */
        if (cframe && (is_shim || (HAS(frame_is_entry) && read_byte(frame + layout->frame_is_entry)))) {
            u64 outer = read_word(cframe + layout->cframe_previous);
            torn |= caller != read_word(outer + layout->cframe_frame);
            cframe = 0;
        }
        torn |= !caller && (cframe || (ends_in_shim && !is_shim));
        /* Before 3.11 a frame that has returned has no caller either. */
        torn |= !caller && HAS(frame_state) && read_byte(frame + layout->frame_state) != layout->state_executing;
        torn |= !caller && HAS(frame_executing) && !read_byte(frame + layout->frame_executing);
        frame = caller;
    }
    return count;
}

static void read_links(u32 count, bool borrow)
{
    for (struct link *link = links; link < links + count && !torn; link++)
        link->number = code_if_known(&evidence, link->code, link == links ? 0 : link->globals); /* see settled.h */
    snapshot_fetch_expected();
    stack->truncated |= !borrow && count == MAX_LINKS;
    for (struct link *link = links; link < links + count && !torn && place_count < MAX_PLACES; link++) {
        u32 number = link->number ?: code_read(&evidence, link->code, link->globals);
        struct code *code = number ? code_numbered(number) : NULL;
        i32 offset;
        if (!code || !find_offset(link, code, &offset))
            continue;
        if (!borrow && stack->depth == MAX_DEPTH) {
            stack->truncated = true;
            return;
        }
        places[place_count++] = (struct place){link->frame, link->code, code->marks, code->marks ? code->identity : 0};
        if (!borrow)
            stack->frames[stack->depth++] = (struct frame){code->sent_as, offset};
    }
}

static u32 follow_thread(u64 thread_state)
{
    u64 cframe = HAS(cframe_frame) ? read_word(thread_state + layout->thread_cframe) : 0;
    u64 frame = read_word(cframe ? cframe + layout->cframe_frame : thread_state + layout->thread_frame);
    return follow_chain(frame, cframe, HAS(owner_shim));
}

/* Code that the JIT has compiled does not keep its frame's instruction up to date, except for a call of Python. */
void frames_of_thread(u64 thread_state, bool borrow)
{
    u32 innermost = stack->depth, place = place_count, count = follow_thread(thread_state);
    read_links(count, borrow);
    if (stack->depth > innermost && places[place].frame == links->frame && HAS(thread_executor)
        && read_word(thread_state + layout->thread_executor))
        stack->frames[innermost].offset = NO_LINE;
}

u32 frames_peek(u64 thread_state, struct place *inner, u32 most)
{
    u32 count = follow_thread(thread_state);
    for (u32 i = 0; i < MIN(count, most); i++)
        inner[i] = (struct place){links[i].frame, links[i].code, 0, 0};
    return MIN(count, most);
}

/* greenlet takes the shims, which lie on a C stack that it has put away, out of a parked chain. */
void frames_of_greenlet(u64 frame_object)
{
    torn |= type_of(frame_object) != layout->frame_type;
    u64 frame = HAS(frame_of_object) ? read_word(frame_object + layout->frame_of_object) : frame_object;
    read_links(follow_chain(frame, 0, false), false);
}

bool frames_of_coroutine(u64 coroutine, bool borrow)
{
    static u64 frames[MAX_AWAITS];
    u32 count = 0;
    for (u64 frame; count < MAX_AWAITS && (frame = suspended_frame(coroutine)); coroutine = awaited_in(frame))
        frames[count++] = frame;
    for (u32 i = 0; i < count; i++)
        read_link(frames[count - 1 - i], &links[i]);
    read_links(count, borrow);
    return count;
}
