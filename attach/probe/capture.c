#include "capture.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../walk/commands.h"
#include "../walk/coroutines.h"

#define MAX_KNOWN_CODE 20000
#define CODE_SIXTEENTHS 4
#define ATTEMPTS 2

static struct target *self;
static struct stack stack;
static struct capture result;
static struct buffer labels, recipe, code_places, fleeting_keys;
static u64 commands_read;
static u64 code_check; /* 0 once it is in doubt */

/* The launcher appends the helper's commands as it learns them, and `fleeting` with a key's code points. */
static void obey_commands(void)
{
    u64 size = MIN(header->commands_size, RECORDS_AT - COMMANDS_AT);
    if (size <= commands_read)
        return;
    char *text = zeroed(size - commands_read + 1), *rest = text;
    memcpy(text, (u8 *)header + COMMANDS_AT + commands_read, size - commands_read);
    commands_read = size;
    for (char *line; (line = strsep(&rest, "\n"));) {
        const char *verb = strsep(&line, " ");
        if (!strcmp(verb, "plan")) {
            parse_plan(line);
        } else if (!strcmp(verb, "target")) {
            parse_layout(self = zeroed(sizeof *self), line);
        } else if (!strcmp(verb, "update") && self) {
            parse_facts(self, line);
        } else if (!strcmp(verb, "fleeting")) {
            u64 hash = 0;
            for (char *word; (word = strsep(&line, " "));)
                hash = mix(hash, atoi(word));
            buffer_append(&fleeting_keys, &hash, sizeof hash);
        }
    }
    free(text);
}

/* The walker numbers code objects in the order in which it describes them. Equal ones share an entry. */
static void keep_new_code(void)
{
    struct buffer *records = wire_unsent();
    for (u8 *at = records->data; at && at < records->data + records->size;) {
        u32 size, place;
        memcpy(&size, at + 4, sizeof size);
        u64 hash = hash_bytes(at += 8, size);
        struct entry *entry = entry_find(CODE_TEXT, hash);
        if (!entry && (entry = entry_new(CODE_TEXT, hash, size, CODE_SIXTEENTHS))) {
            memcpy(entry->contents, at, size);
            entry_publish(entry);
        }
        place = place_of(entry);
        buffer_append(&code_places, &place, sizeof place);
        at += size;
    }
    records->size = 0;
}

/* The hooks see a code object freed, so it need not be checked on every walk. Without a GIL it has a
 * header before its address, and is always checked. */
static bool watch_code(void)
{
    for (u32 i = 0; i < place_count && !HAS(thread_attached); i++) {
        struct entry *entry = entry_find(WATCH, places[i].code);
        if (!entry && !(entry = entry_new(WATCH, places[i].code, 0, CODE_SIXTEENTHS)))
            return false;
        if (!entry->stamp)
            entry_publish(entry);
    }
    return !HAS(thread_attached);
}

static bool walk(u64 thread_state)
{
    self->memory = (struct memory){getpid(), -1};
    snapshot_open(&self->memory, &self->layout, &recipe);
    code_check = code_check ?: code_new_check();
    frames_begin(&stack, &(struct evidence){.check = code_check});
    frames_of_thread(thread_state, false);
    labels.size = 0;
    if (HAS(thread_context) && !torn) {
        u64 context = read_word(thread_state + layout->thread_context);
        struct subject subject = {context, running_task(thread_state, context), pthread_self(), thread_state};
        labels_read(&subject, &self->hamt_types, &labels);
    }
    bool whole = !torn;
    if (whole)
        snapshot_save_recipe(&recipe, STILL);
    keep_new_code();
    if (!whole || !watch_code())
        capture_doubt_code();
    return whole;
}

static u32 size_of_value(const u8 *value)
{
    u32 size;
    memcpy(&size, value + 2, sizeof size);
    return 6 + size;
}

static bool is_fleeting(const u8 *key)
{
    u64 hash = 0;
    for (u32 at = 6, width = key[0]; at < size_of_value(key); at += width) {
        u32 character = 0;
        memcpy(&character, key + at, width);
        hash = mix(hash, character);
    }
    return fleeting_keys.size && memmem(fleeting_keys.data, fleeting_keys.size, &hash, sizeof hash);
}

const struct capture *capture(void *thread_state)
{
    obey_commands();
    if (code_places.size > MAX_KNOWN_CODE * sizeof(u32))
        capture_forget();
    bool whole = !thread_state;
    stack.depth = labels.size = result.contents.size = result.lasting.size = result.depth = 0;
    for (int attempt = 0; self && !whole && attempt < ATTEMPTS; attempt++)
        whole = walk((u64)thread_state);
    if (!whole) {
        header->unread++;
        stack.depth = labels.size = 0;
    }
    /* Code 0 stands for all that is cut off: past the depth, or past a frame whose code found no room. */
    for (bool goes_on = true; goes_on && result.depth < stack.depth; result.depth++) {
        struct frame frame = stack.frames[result.depth];
        frame.code = result.depth < header->depth ? ((u32 *)code_places.data)[frame.code - 1] : 0;
        frame.offset *= goes_on = frame.code;
        buffer_append(&result.contents, &frame, sizeof frame);
    }
    buffer_append(&result.lasting, result.contents.data, result.contents.size);
    buffer_append(&result.contents, labels.data, labels.size);
    for (u32 at = 0, size; at < labels.size; at += size) {
        size = size_of_value(labels.data + at);
        size += size_of_value(labels.data + at + size);
        if (!is_fleeting(labels.data + at))
            buffer_append(&result.lasting, labels.data + at, size);
    }
    return &result;
}

void capture_doubt_code(void)
{
    code_check = 0;
}

void capture_forget(void)
{
    code_forget_all();
    code_places.size = 0;
}
