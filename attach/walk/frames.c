#include "frames.h"

#include <string.h>

#include "coroutines.h"

#define MAX_LINE_TABLE (4 << 20)
#define MAX_LINKS (2 * MAX_DEPTH + 2) /* not every frame is shown */
#define CODE_UNIT 2
#define MAX_AWAITS 1000
#define MAX_PATTERNS 64
#define MAX_CODES 50000

struct code {
    u64 identity, checked_in, marks;
    u32 sent_as;
    u64 bytecode_size, first_traceable;
    struct { u64 address, size; } parts[3]; /* what was read to know its identity */
};

struct link {
    u64 frame, code;
    u8 owner;
};

struct place places[MAX_PLACES];
u32 place_count;

static u32 target;
static struct stack *stack;
static u64 check;
static struct link links[MAX_LINKS];
static struct { struct name function, file; } patterns[MAX_PATTERNS];
static u32 pattern_count;
static struct table code_numbers, descriptions;
static struct buffer codes;

static struct code *code_numbered(u32 number)
{
    return (struct code *)codes.data + number - 1;
}

static bool same_name(const struct name *a, const struct name *b)
{
    return a->length == b->length && !memcmp(a->chars, b->chars, a->length * sizeof *a->chars);
}

u64 frames_add_pattern(struct name function, struct name file)
{
    for (u32 i = 0; i < pattern_count; i++)
        if (same_name(&patterns[i].function, &function) && same_name(&patterns[i].file, &file))
            return 1ull << i;
    if (pattern_count == MAX_PATTERNS)
        return 0;
    patterns[pattern_count].function = function;
    patterns[pattern_count].file = file;
    return 1ull << pattern_count++;
}

static u64 marks_of(u64 code)
{
    u64 marks = 0, function = read_word(code + layout->code_name), file = read_word(code + layout->code_file);
    for (u32 i = 0; i < pattern_count; i++)
        if (str_ends_in(function, '.', &patterns[i].function) && str_ends_in(file, '/', &patterns[i].file))
            marks |= 1ull << i;
    return marks;
}

u64 frames_new_check(void)
{
    static u64 checks;
    return ++checks;
}

void frames_begin(u32 of_target, struct stack *into, u64 under_check)
{
    target = of_target;
    stack = into;
    stack->depth = place_count = 0;
    stack->truncated = false;
    check = under_check;
}

void frames_forget_code(void)
{
    table_clear(&code_numbers);
    table_clear(&descriptions);
    codes.size = 0;
}

bool frames_are_full(void)
{
    return codes.size > MAX_CODES * sizeof(struct code);
}

static void describe(u64 address, struct buffer *out, struct code *code)
{
    i32 head[] = {read_int(address + layout->code_first_line), layout->line_format};
    u64 fields[] = {layout->code_name, layout->code_file, layout->code_lines};
    out->size = 0;
    buffer_append(out, head, sizeof head);
    for (int i = 0; i < 3; i++) {
        u64 object = read_word(address + fields[i]), start = out->size;
        if (fields[i] == layout->code_lines)
            copy_bytes(object, MAX_LINE_TABLE, out);
        else
            copy_str(object, MAX_NAME, out);
        if (code) {
            code->parts[i].address = object;
            code->parts[i].size = layout->str_ascii_data + out->size - start;
        }
    }
}

/* Forks have the same code as each other. */
static u32 send_once(const struct buffer *description)
{
    u32 *number = table_entry(&descriptions, hash_bytes(description->data, description->size), description->size);
    if (!*number) {
        *number = descriptions.count;
        wire_record(CODE, NULL, 0, description);
    }
    return *number;
}

/* A freed code object's address is soon reused, and so are those of its strings. Without a
 * version to tell the two apart, only the contents can. */
static u32 code_at(u64 address)
{
    static struct buffer description;
    u32 *known = table_find(&code_numbers, target, address);
    if (known && code_numbered(*known)->checked_in == check)
        return *known;

    torn |= type_of(address) != layout->code_type;
    u64 version = HAS(code_version) ? (u32)read_int(address + layout->code_version) : 0;
    struct code code = {.checked_in = check};
    if (version) {
        code.identity = mix(version, read_word(address + layout->code_file));
    } else {
        describe(address, &description, &code);
        code.identity = hash_bytes(description.data, description.size);
    }
    if (HAS(code_bytecode)) {
        code.bytecode_size = CODE_UNIT * read_word(address + layout->object_size);
        code.first_traceable = CODE_UNIT * (u64)read_int(address + layout->code_first_traceable);
    }
    bool is_new = !known || code_numbered(*known)->identity != code.identity;
    if (is_new && version)
        describe(address, &description, NULL);
    code.marks = is_new ? marks_of(address) : code_numbered(*known)->marks;
    if (torn)
        return 0;
    code.sent_as = is_new ? send_once(&description) : code_numbered(*known)->sent_as;
    if (is_new) {
        buffer_extend(&codes, sizeof code);
        known = table_entry(&code_numbers, target, address);
        *known = codes.size / sizeof code;
    }
    *code_numbered(*known) = code;
    return *known;
}

static u64 bytecode_of(u64 frame, u64 code)
{
    u32 copy = HAS(frame_bytecode_copy) ? read_int(frame + layout->frame_bytecode_copy) : 0;
    if (!copy)
        return code + layout->code_bytecode;
    return read_word(read_word(code + layout->code_copies) + layout->copies_items + 8 * (u64)copy);
}

/* Returns false for a frame that Python itself does not show: one that has not started. */
static bool read_frame(const struct link *link, struct frame *out)
{
    u64 frame = link->frame, address = link->code;
    out->code = code_at(address);
    if (torn)
        return false;
    if (HAS(frame_lasti)) {
        i64 lasti = read_int(frame + layout->frame_lasti);
        torn |= lasti < -1;
        out->offset = lasti * layout->lasti_unit;
        return true;
    }
    struct code *code = code_numbered(out->code);
    i64 offset = read_word(frame + layout->frame_instruction) - bytecode_of(frame, address);
    torn |= offset < -CODE_UNIT || offset > (i64)code->bytecode_size;
    out->offset = offset;
    bool started = link->owner == layout->owner_generator || offset >= (i64)code->first_traceable;
    if (!started) /* it gets no place, so the heap probe would not watch for its code to be freed */
        code->checked_in = 0;
    return started;
}

static struct link link_to(u64 frame)
{
    u8 owner = HAS(frame_owner) ? read_byte(frame + layout->frame_owner) : 0;
    return (struct link){frame, read_word(frame + layout->frame_code) & ~(u64)REFERENCE_TAGS, owner};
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

        links[count] = link_to(frame);
        bool is_shim = HAS(owner_shim) && links[count].owner >= layout->owner_shim;
        u64 caller = read_word(frame + layout->frame_previous);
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

static void expect_code(u64 address)
{
    u32 *known = table_find(&code_numbers, target, address);
    if (known && code_numbered(*known)->checked_in == check)
        return;
    snapshot_expect(address + layout->object_type, layout->code_lines + 8 - layout->object_type);
    for (int i = 0; known && i < 3; i++)
        snapshot_expect(code_numbered(*known)->parts[i].address, code_numbered(*known)->parts[i].size);
}

static void read_links(u32 count, bool borrow)
{
    for (u32 i = 0; i < count && !torn; i++)
        if (!i || links[i].code != links[i - 1].code)
            expect_code(links[i].code);
    snapshot_fetch_expected();
    stack->truncated |= !borrow && count == MAX_LINKS;
    for (u32 i = 0; i < count && !torn && place_count < MAX_PLACES; i++) {
        struct frame found;
        if (!read_frame(&links[i], &found))
            continue;
        if (!borrow && stack->depth == MAX_DEPTH) {
            stack->truncated = true;
            return;
        }
        places[place_count++] = (struct place){links[i].frame, links[i].code, code_numbered(found.code)->marks};
        if (!borrow)
            stack->frames[stack->depth++] = (struct frame){code_numbered(found.code)->sent_as, found.offset};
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
        inner[i] = (struct place){links[i].frame, links[i].code, 0};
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
        links[i] = link_to(frames[count - 1 - i]);
    read_links(count, borrow);
    return count;
}
