/* A recording's life: its start, its ticks, its batches and its end. */
#pragma once
#include <poll.h>

#include "walk/base.h"

#define NEVER UINT64_MAX
#define BATCH_PERIOD (250 * MILLISECOND)
#define PENDING_POLL (2 * MILLISECOND)

extern struct recording {
    int children; /* readable after a SIGCHLD */
    bool is_sampling;
    bool is_paused; /* the profiler reads nothing, so the targets are left alone */
    bool has_traps; /* more traced threads wait to be served */
    bool counts_from_birth; /* a command's first recording has all its time */
    u64 started_at, next_flush, deadline;
} recording;

/* By `settings`. */
void recording_start(void);
/* Call it on waking for a tick that was due then. */
void recording_tick(u64 due);
void recording_tick_perf(void);
void recording_flush(bool is_routine);
void recording_end_perf(void);
void recording_finish(void);
/* Serves the stops, traps and exits that have arrived. */
void recording_serve_children(void);
/* Lets every thread go, before the helper ends. */
void recording_release_all(void);
void recording_wait(struct pollfd *files, int count, u64 until);
