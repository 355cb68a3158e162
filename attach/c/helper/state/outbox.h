/* Queues records for the profiler. attach/helper/wire.py and messages.py say what each means. */
#pragma once
#include "walk/walker.h"

void outbox_record(enum record kind, const void *head, size_t head_size, const struct buffer *body);
/* Queues a record that consists of one struct. */
#define OUTBOX_MESSAGE(kind, ...) outbox_record(kind, &(__VA_ARGS__), sizeof(__VA_ARGS__), NULL)
void outbox_code(const struct buffer *description);
void outbox_batch(const struct batch *batch, const struct buffer *samples);

/* These return the number of a stack or a run of values. Each is sent only the first time. */
u32 outbox_stack(const struct frame *innermost_first, u32 depth, bool truncated);
u32 outbox_values(const struct buffer *values);
u32 outbox_function(u32 image, u64 start); /* gives a native function the number that stands for it as a frame's code */
/* Whether any frame of the stack has code whose number is a key of `codes`. */
bool outbox_stack_has(u32 stack, const struct table *codes);
bool outbox_is_full(void); /* so much has been numbered that outbox_reset is due */
void outbox_reset(void);

/* Writes as much as the pipe takes without blocking. Returns false if the profiler is gone. */
bool outbox_send(int pipe);
size_t outbox_backlog(void);
