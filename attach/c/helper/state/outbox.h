/* The records that wait to be sent to the profiler. attach/helper/messages.py says what each means. */
#pragma once
#include "walk/walker.h"

void outbox_record(enum record kind, const void *head, size_t head_size, const struct buffer *body);
/* A record that is one struct. */
#define OUTBOX_MESSAGE(kind, ...) outbox_record(kind, &(__VA_ARGS__), sizeof(__VA_ARGS__), NULL)
void outbox_code(const struct buffer *description);
void outbox_batch(const struct batch *batch, const struct buffer *samples);

/* Each stack and each run of values is sent once, and then known by its number. */
u32 outbox_stack(const struct frame *innermost_first, u32 depth, bool truncated);
u32 outbox_values(const struct buffer *values);
/* Whether one of its frames has code whose number is in the table. */
bool outbox_stack_has(u32 stack, const struct table *codes);
bool outbox_is_full(void);
void outbox_reset(void);

/* Writes what the pipe takes at once. Returns false if the parent is gone. */
bool outbox_send(int pipe);
size_t outbox_backlog(void);
