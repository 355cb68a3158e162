#include "recording.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "accounts.h"
#include "batch.h"
#include "family.h"
#include "helper/python/interpreters.h"
#include "helper/samples/native.h"
#include "helper/samples/pending.h"
#include "helper/samples/perf.h"
#include "helper/samples/suspended.h"
#include "helper/state/outbox.h"
#include "helper/state/targets.h"
#include "helper/state/timer.h"
#include "kernel/affinity.h"
#include "kernel/launch.h"
#include "kernel/wake.h"
#include "tick.h"
#include "walk/code.h"

#define PENDING_GRACE (200 * MILLISECOND)
#define BETWEEN_LOOKS (100 * MICROSECOND)

struct recording recording = {.deadline = NEVER};

static void begin_all(void) {
    for (u32 i = 0; i < target_count; i++)
        target_begin_batch(targets[i]);
}

static void forget_definitions(void) {
    outbox_reset();
    code_forget_all(walker);
    native_forget_images();
}

void recording_flush(bool is_routine) {
    bool is_full = outbox_is_full() || code_cache_is_full(walker);
    if (recording.is_paused && is_routine)
        return;
    batch_send_all(is_routine && !is_full);
    if (is_full) {
        forget_definitions();
        begin_all();
    }
}

void recording_wait(struct pollfd *files, int count, u64 until) {
    u64 time = now(), left = until > time ? until - time : 0;
    ppoll(files, count, &(struct timespec){left / SECOND, left % SECOND}, NULL);
}

void recording_tick_perf(void) {
    for (u32 i = 0; i < target_count && recording.is_sampling && settings.mode == MODE_EVENTS; i++)
        perf_tick(targets[i]);
}

void recording_tick(u64 due) {
    if (settings.mode == MODE_EVENTS) {
        timer_begin_tick();
        recording_tick_perf();
        return;
    }
    u64 began = now();
    if (!pending_exist() && tick_take_first_look()) {
        wake_note_sleep();
        /* The scheduler lets us preempt again only once the others have had as much time as we took. */
        u64 time = now(), repayment = MIN(2 * (time - began), 3 * BETWEEN_LOOKS);
        recording_wait(NULL, 0, due = time + MAX(BETWEEN_LOOKS, repayment));
    }
    wake_note(due);
    /* Outside CPU mode, a tick that another program delayed is still taken, as our threads were waiting meanwhile. */
    if (affinity_accept_wake() || (settings.mode != MODE_CPU && !tick_has_displaced_any())) {
        timer_begin_tick();
        tick_take();
    }
}

void recording_serve_children(void) {
    struct signalfd_siginfo info;
    while (read(recording.children, &info, sizeof info) > 0)
        ;
    pending_serve();
    recording.has_traps = perf_serve(recording.is_sampling && !recording.is_paused);
    launch_poll();
}

/* A stop that is still pending may interrupt a system call that we must restart, so we wait briefly for it. */
static void await_stops(bool (*any_left)(void)) {
    for (u64 until = now() + PENDING_GRACE; any_left() && now() < until; recording_serve_children())
        recording_wait(&(struct pollfd){recording.children, POLLIN, 0}, 1, now() + PENDING_POLL);
    pending_abandon(NULL);
}

void recording_end_perf(void) {
    for (u32 i = 0; i < target_count && settings.mode == MODE_EVENTS; i++)
        perf_end(targets[i]);
}

void recording_finish(void) {
    affinity_release();
    if (recording.is_sampling) {
        await_stops(pending_await_sample);
        for (u32 i = 0; i < target_count && settings.tasks && !recording.is_paused; i++)
            if (targets[i]->has_layout && !targets[i]->os.lost)
                suspended_sample(targets[i], true);
        recording_end_perf();
        family_review();
        recording_flush(false);
        if (!settings.once)
            forget_definitions();
        OUTBOX_MESSAGE(RECORD_FINISHED, (struct finished){now()});
    }
    family_set_sampling(recording.is_sampling = recording.is_paused = false);
    recording.deadline = NEVER;
}

void recording_start(void) {
    family_review();
    for (u32 i = 0; i < target_count && !recording.counts_from_birth; i++)
        accounts_begin(targets[i]);
    recording.counts_from_birth = false;
    family_set_sampling(recording.is_sampling = true);
    timer_start();
    begin_all();
    if (settings.once) {
        timer_begin_only_tick();
        tick_take();
        recording_finish();
        return;
    }
    u64 time = recording.started_at = now();
    recording.deadline = settings.duration ? time + settings.duration : NEVER;
    recording.next_flush = time + BATCH_PERIOD;
    recording_tick_perf();
}

void recording_release_all(void) {
    pending_abandon(NULL);
    await_stops(pending_exist);
    recording.is_sampling = false;
    recording_end_perf();
    recording_serve_children();
}
