#include "capture.h"

#include <pthread.h>
#include <string.h>

#include "native.h"
#include "own_memory.h"
#include "walk/commands.h"
#include "walk/coroutines.h"
#include "walk/frames.h"

#define MAX_KNOWN_CODE 20000
#define ATTEMPTS 2
#define MAX_ITEMSIZE_AT 128

struct python python;

static struct walker walker[1];
static struct layout own_layout;
static bool has_layout;
static struct hamt_types hamt_types;
static struct stack stack;
static struct capture result;
static struct buffer labels, prefetch, code_offsets, short_lived_keys;
static u64 commands_read;
static u64 code_check; /* the check number: see walk/code.h */
static bool is_code_in_doubt = true; /* the next walk needs a new check number */
static void (*free_code)(void *);

/* Stores a code object's description in the table. Equal code objects share an entry. */
static void keep_code(const struct buffer *description) {
    u64 hash = hash_bytes(description->data, description->size);
    struct entry *entry = entry_intern(CODE_TEXT, hash, description->data, description->size, CODE_SIXTEENTHS);
    buffer_append(&code_offsets, &(u32){entry_offset(entry)}, sizeof(u32));
}

static void on_code_freed(void *code) {
    __atomic_store_n(&is_code_in_doubt, true, __ATOMIC_RELAXED);
    free_code(code);
}

/* While no code object is freed, known ones need not be read again. A type's tp_dealloc follows its tp_itemsize.
 * Returns false if the layout is another process's. */
static bool watch_code(void) {
    if (own_layout.code_type != (u64)python.code_type || own_layout.type_itemsize > MAX_ITEMSIZE_AT)
        return false;
    void (**dealloc)(void *) = (void *)(own_layout.code_type + own_layout.type_itemsize + sizeof(size_t));
    if (!free_code) {
        free_code = *dealloc;
        __atomic_store_n(dealloc, on_code_freed, __ATOMIC_RELEASE);
    }
    return true;
}

static bool obey(struct command *command) {
    u64 hash = 0;
    switch (command->verb) {
    case VERB_PLAN:
        labels_add_plan(walker, &command->plan);
        return true;
    case VERB_TARGET:
        own_layout = command->layout;
        walker->on_new_code = keep_code;
        return has_layout = watch_code();
    case VERB_UPDATE:
        command_merge(&own_layout, &command->layout, sizeof own_layout);
        return true;
    case VERB_SHORT_LIVED:
        for (size_t i = 0; i < command->numbers.size / sizeof hash; i++)
            hash = mix(hash, ((u64 *)command->numbers.data)[i]);
        buffer_append(&short_lived_keys, &hash, sizeof hash);
        return true;
    default:
        return false;
    }
}

/* The launcher appends commands to the table as it learns more. An unknown one marks the table as failed. */
static void obey_commands(void) {
    static struct command command;
    u64 size = MIN(header->commands_size, ENTRIES_AT - COMMANDS_AT);
    if (size <= commands_read)
        return;
    char *text = zeroed(size - commands_read + 1), *rest = text;
    memcpy(text, (u8 *)header + COMMANDS_AT + commands_read, size - commands_read);
    commands_read = size;
    for (char *line; (line = strsep(&rest, "\n")) && rest; release(command.numbers.data))
        header->has_failed |= command_parse(line, &command) || !obey(&command);
    release(text);
}

static bool walk(u64 thread_state) {
    snapshot_open(walker, &own_memory, &own_layout, &prefetch);
    if (__atomic_exchange_n(&is_code_in_doubt, false, __ATOMIC_RELAXED))
        code_check = code_new_check(walker);
    frames_begin(walker, &stack, &(struct evidence){.check = code_check});
    frames_of_thread(walker, thread_state, false);
    if (header->has_native)
        frames_find_anchors(walker, thread_state, 0);
    labels.size = 0;
    if (HAS(walker, thread_context) && !walker->torn) {
        u64 context = GET_WORD(walker, thread_state, thread_context);
        struct subject subject = {context, running_task(walker, thread_state, context), (u64)pthread_self(),
                                  thread_state};
        labels_read(walker, &subject, &hamt_types, &labels);
    }
    bool whole = !walker->torn;
    if (whole)
        snapshot_save_prefetch(walker, &prefetch, STILL);
    else
        is_code_in_doubt = true;
    return whole;
}

static u32 size_of_value(const u8 *value) {
    return sizeof(struct value_head) + ((const struct value_head *)value)->size;
}

static bool is_short_lived(const u8 *key) {
    u64 hash = 0;
    for (u32 at = sizeof(struct value_head), width = key[0]; at < size_of_value(key); at += width) {
        u32 character = 0;
        memcpy(&character, key + at, width);
        hash = mix(hash, character);
    }
    return short_lived_keys.size && memmem(short_lived_keys.data, short_lived_keys.size, &hash, sizeof hash);
}

/* Returns false after a frame with code 0 and offset 0, which stands for all those that are cut off. */
static bool add_frame(struct frame frame) {
    buffer_append(&result.contents, &frame, sizeof frame);
    result.depth++;
    return frame.code || frame.offset != STAND_IN_TRUNCATED;
}

/* The stack is cut off past the depth limit, and at code that has found no room. */
static struct frame python_frame(u32 index) {
    u32 code = index < header->depth ? ((u32 *)code_offsets.data)[stack.frames[index].code - 1] : 0;
    return (struct frame){code, code ? stack.frames[index].offset : STAND_IN_TRUNCATED};
}

static void add_frames(void) {
    if (!header->has_native) {
        for (u32 i = 0; i < stack.depth && add_frame(python_frame(i)); i++)
            ;
        return;
    }
    struct python_side side = {.depth = stack.depth,
                               .is_truncated = stack.truncated,
                               .anchors = frames_have_anchors(&own_layout) ? stack.anchors : NULL,
                               .eval_function = own_layout.eval_function};
    native_add_frames(&side, python_frame, add_frame);
}

const struct capture *capture(void *thread_state) {
    obey_commands();
    if (code_offsets.size > MAX_KNOWN_CODE * sizeof(u32))
        capture_forget();
    bool whole = !thread_state;
    stack.depth = labels.size = result.contents.size = result.lasting.size = result.depth = 0;
    for (int attempt = 0; has_layout && !whole && attempt < ATTEMPTS; attempt++)
        whole = walk((u64)thread_state);
    if (!whole) {
        header->unread++;
        stack.depth = labels.size = 0;
    }
    add_frames();
    buffer_append(&result.lasting, result.contents.data, result.contents.size);
    buffer_append(&result.contents, labels.data, labels.size);
    for (u32 at = 0, size; at < labels.size; at += size) {
        size = size_of_value(labels.data + at);
        size += size_of_value(labels.data + at + size);
        if (!is_short_lived(labels.data + at))
            buffer_append(&result.lasting, labels.data + at, size);
    }
    return &result;
}

void capture_forget(void) {
    code_forget_all(walker);
    code_offsets.size = 0;
}
