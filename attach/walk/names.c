#include "names.h"

#include <string.h>

#include "tick.h"

#define VALUE_HEAD 6
#define MADE_UP "Dummy-" /* by `threading`, for a foreign thread, and anew for each of its thread states */

static void remember(struct thread *thread, const struct buffer *read)
{
    if (!read->size || (read->size > VALUE_HEAD + strlen(MADE_UP) && !memcmp(read->data + VALUE_HEAD, MADE_UP, strlen(MADE_UP))))
        return;
    if (!thread->name.size && *thread->stand_in) {
        struct { i32 tid; char stand_in[sizeof thread->stand_in]; } head = {.tid = thread->tid};
        memcpy(head.stand_in, thread->stand_in, sizeof head.stand_in);
        wire_record(NAMED, &head, sizeof head, read);
    }
    thread->name.size = 0;
    buffer_append(&thread->name, read->data, read->size);
}

u32 names_number(struct thread *thread, const struct buffer *read)
{
    if (settings.once)
        return wire_values(read);
    remember(thread, read);
    thread->has_nameless_samples |= !thread->name.size;
    return wire_values(&thread->name);
}

void names_fill_in(struct thread *thread)
{
    static struct buffer name;
    if (!thread->has_nameless_samples)
        return;
    name.size = 0;
    if (!thread->name.size && thread->state_count && !thread->gone)
        runtime_read_name(thread, &name);
    if (name.size && target_confirm(thread->target))
        remember(thread, &name);
    if (!thread->name.size && !*thread->stand_in)
        strcpy(thread->stand_in, thread->tid == thread->target->pid ? "MainThread" : thread->kernel_name);
    name.size = 0;
    memcpy(wire_value(&name, TAG_BYTES, false, strlen(thread->stand_in)), thread->stand_in, strlen(thread->stand_in));
    u32 number = wire_values(thread->name.size ? &thread->name : &name);

    const struct buffer *samples = &thread->target->samples;
    for (struct sample *sample = (struct sample *)samples->data; sample && (u8 *)sample < samples->data + samples->size; sample++)
        if (sample->tid == (u32)thread->tid && !sample->name && sample->role != UNREAD)
            sample->name = number;
    thread->standing.name = thread->standing.name ?: number;
    thread->has_nameless_samples = false;
}
