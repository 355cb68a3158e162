#include "outbox.h"

#include <errno.h>
#include <unistd.h>

/* Past any of these limits, the numbering starts again, both here and in the profiler. */
#define MAX_NODES 60000
#define MAX_VALUE_RUNS 10000
#define MAX_DEFINED_BYTES (16 << 20)

static struct buffer outgoing, node_list;
static size_t sent, nodes_sent, defined_bytes;
static struct table nodes, value_runs, functions;

void outbox_record(enum record kind, const void *head, size_t head_size, const struct buffer *body) {
    struct record_head start = {kind, head_size + (body ? body->size : 0)};
    buffer_append(&outgoing, &start, sizeof start);
    buffer_append(&outgoing, head, head_size);
    if (body)
        buffer_append(&outgoing, body->data, body->size);
    if (kind == RECORD_CODE || kind == RECORD_VALUES || kind == RECORD_FUNCTION)
        defined_bytes += start.size + 512; /* plus about the size of the profiler's Python object for it */
}

void outbox_code(const struct buffer *description) {
    outbox_record(RECORD_CODE, NULL, 0, description);
}

void outbox_batch(const struct batch *batch, const struct buffer *samples) {
    if (node_list.size > nodes_sent)
        outbox_record(RECORD_NODES, node_list.data + nodes_sent, node_list.size - nodes_sent, NULL);
    nodes_sent = node_list.size;
    outbox_record(RECORD_BATCH, batch, sizeof *batch, samples);
}

static u64 path_to(u64 caller, struct frame frame) {
    return caller + mix(caller, (u64)frame.code << 32 | (u32)frame.offset);
}

/* A node's key is a hash of its whole path from the root. So the search can start at the innermost frame, and touches
 * the table only for the nodes that are new, and one more. */
u32 outbox_stack(const struct frame *innermost_first, u32 depth, bool truncated) {
    static struct buffer scratch;
    scratch.size = 0;
    u32 count = depth + truncated, known = 0, stack = 0, *number;
    struct {
        u64 path;
        struct frame frame;
    } *steps = buffer_extend(&scratch, count * sizeof *steps);
    for (u64 i = count, path = 0; i--;) {
        steps[i].frame = i < depth ? innermost_first[i] : (struct frame){0, 0};
        steps[i].path = path = path_to(path, steps[i].frame);
    }
    for (; known < count && !(number = table_find(&nodes, steps[known].path, steps[known].frame.code)); known++)
        ;
    if (known < count)
        stack = *number;
    while (known--) {
        buffer_append(&node_list, &(struct node){stack, steps[known].frame.code, steps[known].frame.offset},
                      sizeof(struct node));
        stack = *table_entry(&nodes, steps[known].path, steps[known].frame.code) = node_list.size / sizeof(struct node);
    }
    return stack;
}

bool outbox_stack_has(u32 stack, const struct table *codes) {
    const struct node *all = (const struct node *)node_list.data;
    while (stack && !table_find(codes, all[stack - 1].code, 0))
        stack = all[stack - 1].caller;
    return stack;
}

u32 outbox_values(const struct buffer *values) {
    if (!values->size)
        return 0;
    u32 *number = table_entry(&value_runs, hash_bytes(values->data, values->size), values->size);
    if (!*number) {
        *number = value_runs.count;
        outbox_record(RECORD_VALUES, NULL, 0, values);
    }
    return *number;
}

u32 outbox_function(u32 image, u64 start) {
    u32 *number = table_entry(&functions, image, start);
    if (!*number) {
        *number = FIRST_FUNCTION + functions.count - 1;
        OUTBOX_MESSAGE(RECORD_FUNCTION, ((struct function_head){start, image}));
    }
    return *number;
}

bool outbox_is_full(void) {
    return nodes.count > MAX_NODES || value_runs.count > MAX_VALUE_RUNS || defined_bytes > MAX_DEFINED_BYTES;
}

void outbox_reset(void) {
    table_clear(&nodes);
    table_clear(&value_runs);
    table_clear(&functions);
    node_list.size = nodes_sent = defined_bytes = 0;
    outbox_record(RECORD_RESET, NULL, 0, NULL);
}

bool outbox_send(int pipe) {
    while (sent < outgoing.size) {
        ssize_t wrote = write(pipe, outgoing.data + sent, outgoing.size - sent);
        if (wrote < 0)
            return errno == EAGAIN;
        sent += wrote;
    }
    sent = outgoing.size = 0;
    return true;
}

/* This includes bytes already written, because the buffer is reused only when all of it has gone. */
size_t outbox_backlog(void) {
    return outgoing.size;
}
