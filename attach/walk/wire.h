/* What the helper tells its parent. attach/helper/wire.py describes the format. */
#pragma once
#include "base.h"

enum record { CODE = 1, NODES, VALUES, BATCH, RESET, LOST, LAUNCHED, EXITED, FINISHED, FLUSHED,
              THREADS_CPU, ROUND_END, FOUND, FAILED, NAMED, ENDED };

/* A string's tag is the width of its characters. */
enum tag { TAG_LATIN1 = 1, TAG_UCS2 = 2, TAG_UCS4 = 4, TAG_BYTES, TAG_INT, TAG_NEGATIVE, TAG_UUID,
           TAG_FLOAT, TAG_NONE, TAG_TRUE, TAG_FALSE, TAG_HEX, TAG_MARK, TAG_COPY };

enum state { RUNNING, WAITING_FOR_GIL, BLOCKED, SUSPENDED, WAITING_FOR_CPU };
enum role { PYTHON_THREAD, NATIVE_THREAD, SHUTTING_DOWN, UNREAD };
enum drop { KEPT, DROP_TORN, DROP_UNSTEADY, DROP_REFUSED, DROP_LATE, DROP_MOVED, DROP_OUT_OF_REACH, DROP_REPLACED };

#define NO_LINE INT32_MIN /* as a frame's offset */

struct frame {
    u32 code;
    i32 offset;
};

struct sample {
    u64 time, weight;
    u32 tid, stack, labels, name, locals, count, hold;
    u8 state, holds_gil, role, drop;
};

struct batch {
    u64 start, end, stalled, counted, reaped, period;
    u32 pid, ticks, skipped_ticks, late_samples;
    u8 doublings, has_own_sigurg, is_last, padding[5];
    char name[16];
};

/* Starts a value, and returns the place for its bytes. */
void *wire_value(struct buffer *out, enum tag tag, bool cut, u32 size);
/* A value that is punctuation, not the target's. */
void wire_mark(struct buffer *out, char mark);
void wire_record(enum record kind, const void *head, size_t head_size, const struct buffer *body);
void wire_batch(const struct batch *batch, const struct buffer *samples);

/* Each stack and each run of values is sent once, and then known by its number. */
u32 wire_stack(const struct frame *innermost_first, u32 depth, bool truncated);
u32 wire_values(const struct buffer *values);
/* Whether one of its frames has code whose number is in the table. */
bool wire_stack_has(u32 stack, const struct table *codes);
bool wire_is_full(void);
void wire_reset(void);

/* Writes what the pipe takes at once. Returns false if the parent is gone. */
bool wire_send(int pipe);
size_t wire_backlog(void);
/* For a reader in this process, which empties it. */
struct buffer *wire_unsent(void);
