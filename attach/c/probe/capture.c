#include "capture.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "walk/commands.h"
#include "walk/coroutines.h"
#include "walk/frames.h"

#define MAX_KNOWN_CODE 20000
#define CODE_SIXTEENTHS 4
#define ATTEMPTS 2

static struct walker walker[1];
static struct layout own_layout;
static bool has_layout;
static struct hamt_types hamt_types;
static struct stack stack;
static struct capture result;
static struct buffer labels, prefetch, code_offsets, short_lived_keys;
static u64 commands_read;
static u64 code_check; /* the check number (see walk/code.h); 0 if the next walk needs a new one */

/* getpid is called each time, because a fork has a new PID. */
static size_t read_self(const struct memory *memory, void *into, size_t size, const struct iovec *ranges,
                        size_t count) {
    (void)memory;
    return MAX(process_vm_readv(getpid(), &(struct iovec){into, size}, 1, ranges, count, 0), 0);
}

/* Stores a code object's description in the table. Equal code objects share an entry. */
static void keep_code(const struct buffer *description) {
    u64 hash = hash_bytes(description->data, description->size);
    struct entry *entry = entry_find(CODE_TEXT, hash);
    if (!entry && (entry = entry_new(CODE_TEXT, hash, description->size, CODE_SIXTEENTHS))) {
        memcpy(entry->contents, description->data, description->size);
        entry_publish(entry);
    }
    buffer_append(&code_offsets, &(u32){entry_offset(entry)}, sizeof(u32));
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
        return has_layout = true;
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
    for (char *line; (line = strsep(&rest, "\n")) && rest; free(command.numbers.data))
        header->has_failed |= command_parse(line, &command) || !obey(&command);
    free(text);
}

/* Has the hooks report when the stack's code objects are freed, so that they need not be read on every walk. Returns
 * false if it cannot, as in a free-threaded build, where an object's address is not the start of its block. */
static bool watch_code(void) {
    for (u32 i = 0; i < walker->place_count && !HAS(walker, thread_attached); i++) {
        struct entry *entry = entry_find(WATCH, walker->places[i].code);
        if (!entry && !(entry = entry_new(WATCH, walker->places[i].code, 0, CODE_SIXTEENTHS)))
            return false;
        if (!entry->stamp)
            entry_publish(entry);
    }
    return !HAS(walker, thread_attached);
}

static bool walk(u64 thread_state) {
    static const struct memory self = {read_self};
    snapshot_open(walker, &self, &own_layout, &prefetch);
    code_check = code_check ?: code_new_check(walker);
    frames_begin(walker, &stack, &(struct evidence){.check = code_check});
    frames_of_thread(walker, thread_state, false);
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
    if (!whole || !watch_code())
        capture_doubt_code();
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
    /* Code 0 stands for all the frames that are cut off: past the depth limit, or from code that found no room. */
    for (bool goes_on = true; goes_on && result.depth < stack.depth; result.depth++) {
        struct frame frame = stack.frames[result.depth];
        frame.code = result.depth < header->depth ? ((u32 *)code_offsets.data)[frame.code - 1] : 0;
        frame.offset *= goes_on = frame.code;
        buffer_append(&result.contents, &frame, sizeof frame);
    }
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

void capture_doubt_code(void) {
    code_check = 0;
}

void capture_forget(void) {
    code_forget_all(walker);
    code_offsets.size = 0;
}
