#include "wire.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Past any of these the tables start again, here and in the parent. */
#define MAX_NODES 60000
#define MAX_VALUE_RUNS 10000
#define MAX_DEFINED_BYTES (16 << 20)

struct node {
    u32 caller;
    struct frame frame;
};

static struct buffer outgoing, node_list;
static size_t sent, nodes_sent, defined_bytes;
static struct table nodes, value_runs;

void *wire_value(struct buffer *out, enum tag tag, bool cut, u32 size)
{
    u8 *value = buffer_extend(out, 6 + (size_t)size);
    value[0] = tag;
    value[1] = cut;
    memcpy(value + 2, &size, sizeof size);
    return value + 6;
}

void wire_mark(struct buffer *out, char mark)
{
    *(char *)wire_value(out, TAG_MARK, false, 1) = mark;
}

void wire_record(enum record kind, const void *head, size_t head_size, const struct buffer *body)
{
    u32 header[] = {kind, head_size + (body ? body->size : 0)};
    buffer_append(&outgoing, header, sizeof header);
    buffer_append(&outgoing, head, head_size);
    if (body)
        buffer_append(&outgoing, body->data, body->size);
    if (kind == CODE || kind == VALUES)
        defined_bytes += header[1] + 512; /* and about what the parent's object for it takes */
}

void wire_batch(const struct batch *batch, const struct buffer *samples)
{
    if (node_list.size > nodes_sent)
        wire_record(NODES, node_list.data + nodes_sent, node_list.size - nodes_sent, NULL);
    nodes_sent = node_list.size;
    wire_record(BATCH, batch, sizeof *batch, samples);
}

static u64 path_to(u64 caller, struct frame frame)
{
    return caller + mix(caller, (u64)frame.code << 32 | (u32)frame.offset);
}

/* A node is known by a hash of its whole path. So the search can start at the innermost frame, and touches the table
 * only for the nodes that are new, and one more. */
u32 wire_stack(const struct frame *innermost_first, u32 depth, bool truncated)
{
    static struct buffer scratch;
    scratch.size = 0;
    u32 count = depth + truncated, known = 0, stack = 0, *number;
    struct { u64 path; struct frame frame; } *steps = buffer_extend(&scratch, count * sizeof *steps);
    for (u64 i = count, path = 0; i--;) {
        steps[i].frame = i < depth ? innermost_first[i] : (struct frame){0, 0};
        steps[i].path = path = path_to(path, steps[i].frame);
    }
    for (; known < count && !(number = table_find(&nodes, steps[known].path, steps[known].frame.code)); known++)
        ;
    if (known < count)
        stack = *number;
    while (known--) {
        buffer_append(&node_list, &(struct node){stack, steps[known].frame}, sizeof(struct node));
        stack = *table_entry(&nodes, steps[known].path, steps[known].frame.code) = node_list.size / sizeof(struct node);
    }
    return stack;
}

bool wire_stack_has(u32 stack, const struct table *codes)
{
    const struct node *all = (const struct node *)node_list.data;
    while (stack && !table_find(codes, all[stack - 1].frame.code, 0))
        stack = all[stack - 1].caller;
    return stack;
}

u32 wire_values(const struct buffer *values)
{
    if (!values->size)
        return 0;
    u32 *number = table_entry(&value_runs, hash_bytes(values->data, values->size), values->size);
    if (!*number) {
        *number = value_runs.count;
        wire_record(VALUES, NULL, 0, values);
    }
    return *number;
}

bool wire_is_full(void)
{
    return nodes.count > MAX_NODES || value_runs.count > MAX_VALUE_RUNS || defined_bytes > MAX_DEFINED_BYTES;
}

void wire_reset(void)
{
    table_clear(&nodes);
    table_clear(&value_runs);
    node_list.size = nodes_sent = defined_bytes = 0;
    wire_record(RESET, NULL, 0, NULL);
}

bool wire_send(int pipe)
{
    while (sent < outgoing.size) {
        ssize_t wrote = write(pipe, outgoing.data + sent, outgoing.size - sent);
        if (wrote < 0)
            return errno == EAGAIN;
        sent += wrote;
    }
    sent = outgoing.size = 0;
    return true;
}

struct buffer *wire_unsent(void)
{
    return &outgoing;
}

/* Counts what was sent too, as that is freed only when the rest has gone. */
size_t wire_backlog(void)
{
    return outgoing.size;
}
