#include "names.h"

#include <string.h>

#include "helper/python/reading.h"
#include "helper/state/outbox.h"
#include "walk/objects.h"

#define VALUE_HEAD sizeof(struct value_head)
#define DUMMY "Dummy-" /* `threading` makes up such a name for each thread state of a foreign thread */

static void remember(struct thread *thread, const struct buffer *read) {
    if (!read->size ||
        (read->size > VALUE_HEAD + strlen(DUMMY) && !memcmp(read->data + VALUE_HEAD, DUMMY, strlen(DUMMY))))
        return;
    if (!thread->name.size && *thread->placeholder) {
        struct named head = {.tid = thread->os.tid};
        memcpy(head.placeholder, thread->placeholder, sizeof head.placeholder);
        outbox_record(RECORD_NAMED, &head, sizeof head, read);
    }
    thread->name.size = 0;
    buffer_append(&thread->name, read->data, read->size);
}

u32 names_number(struct thread *thread, const struct buffer *read) {
    if (settings.once)
        return outbox_values(read);
    remember(thread, read);
    thread->has_nameless_samples |= !thread->name.size;
    return outbox_values(&thread->name);
}

void names_fill_in(struct thread *thread) {
    static struct buffer name;
    if (!thread->has_nameless_samples)
        return;
    name.size = 0;
    if (!thread->name.size && thread->state_count && !thread->os.gone)
        runtime_read_name(thread, &name);
    if (name.size && process_confirm(&thread->target->os))
        remember(thread, &name);
    if (!thread->name.size && !*thread->placeholder)
        strcpy(thread->placeholder, thread->os.tid == thread->target->os.pid ? "MainThread" : thread->os.name);
    name.size = 0;
    memcpy(append_value(&name, TAG_BYTES, false, strlen(thread->placeholder)), thread->placeholder,
           strlen(thread->placeholder));
    u32 number = outbox_values(thread->name.size ? &thread->name : &name);

    const struct buffer *samples = &thread->target->samples;
    for (struct sample *sample = (struct sample *)samples->data; sample && (u8 *)sample < samples->data + samples->size;
         sample++)
        if (sample->tid == (u32)thread->os.tid && !sample->name && sample->role != ROLE_UNREAD)
            sample->name = number;
    thread->last_sample.name = thread->last_sample.name ?: number;
    thread->has_nameless_samples = false;
}
