/* A recording's life: its start, its ticks, its batches and its end. */
#pragma once
#include <poll.h>

#include "walk/base.h"

#define NEVER UINT64_MAX
#define BATCH_PERIOD (250 * MILLISECOND)
#define PENDING_POLL (2 * MILLISECOND)

extern struct recording {
    int children; /* a signalfd for SIGCHLD */
    bool is_sampling;
    bool is_paused; /* the profiler has stopped reading, so the targets are left alone */
    bool has_traps; /* more traced threads wait to be served */
    bool counts_from_birth; /* a launched command's first recording includes all its CPU time so far */
    u64 started_at, next_flush, deadline;
} recording;

void recording_start(void); /* starts a recording with the current `settings` */
void recording_tick(u64 due); /* call it on waking for the tick that was due at `due` */
void recording_tick_perf(void);
void recording_flush(bool is_routine);
void recording_end_perf(void);
void recording_finish(void);
void recording_serve_children(void); /* serves the stops, traps and exits that have arrived */
void recording_release_all(void); /* releases every thread, before the helper ends */
void recording_wait(struct pollfd *files, int count, u64 until); /* ppoll, with a deadline */
