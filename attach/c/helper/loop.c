#include "loop.h"

#include <unistd.h>

#include "endings.h"
#include "family.h"
#include "helper/samples/native.h"
#include "helper/samples/pending.h"
#include "helper/samples/perf.h"
#include "helper/state/outbox.h"
#include "helper/state/targets.h"
#include "helper/state/timer.h"
#include "kernel/launch.h"
#include "kernel/wake.h"
#include "obey.h"
#include "recording.h"

#define SEND_PERIOD SECOND
#define WORTH_SENDING (44 << 10)
#define MAX_BACKLOG (16 << 20)

enum { COMMANDS, SIGCHLDS, RECORDS, COUNTERS, ENDINGS, POLLED_FILES };

static u64 sent_at, next_review;

/* Waking the profiler costs it more than a small batch does. Early batches go at once, so that trouble shows soon. */
static bool is_worth_sending(u64 time) {
    return outbox_backlog() > WORTH_SENDING || time < recording.started_at + SEND_PERIOD ||
           time >= sent_at + SEND_PERIOD;
}

int loop_run(int commands, int records, pid_t profiler) {
    enum obeyed obeyed = GO_ON;
    bool must_send = true;
    for (;;) {
        if (must_send && !outbox_send(records))
            break;
        must_send &= outbox_backlog() > 0;
        bool ticking = recording.is_sampling && target_count && !recording.is_paused;
        bool watch_children = pending_exist() || perf_has_tracees() || launch_has_children();
        struct pollfd files[] = {[COMMANDS] = {commands, POLLIN, 0},
                                 [SIGCHLDS] = {watch_children ? recording.children : -1, POLLIN, 0},
                                 [RECORDS] = {must_send ? records : -1, POLLOUT, 0},
                                 [COUNTERS] = {perf_descriptor(), POLLIN, 0},
                                 [ENDINGS] = {endings_descriptor(), POLLIN, 0}};
        /* Moving to another processor can take long, so we stay here while a stop is pending. */
        u64 next_tick = ticking ? timer_next(!pending_exist()) : NEVER;
        u64 until = MIN(recording.has_traps ? 0 : recording.deadline, next_tick);
        if (!ticking || settings.period > REVIEW_PERIOD / 2) /* otherwise the next tick wakes us soon enough */
            until = MIN(until, ticking ? MIN(recording.next_flush, next_review) : recording.next_flush);
        if (ticking)
            wake_note_sleep();
        recording_wait(files, POLLED_FILES, pending_exist() ? MIN(until, now() + PENDING_POLL) : until);

        if (files[ENDINGS].revents) /* this comes first, because the process's parent is about to reap it */
            endings_serve();
        bool was_running = launch_is_running();
        if (files[SIGCHLDS].revents || files[COUNTERS].revents || pending_exist() || recording.has_traps)
            recording_serve_children();
        u64 time = now();
        if (time >= next_tick && next_tick < recording.deadline)
            recording_tick(next_tick);
        if (ticking && time >= next_review) {
            family_review();
            next_review = time + REVIEW_PERIOD;
        }
        endings_review();
        if (time >= recording.deadline) {
            recording_finish();
            must_send = true;
        }
        if (time >= recording.next_flush) {
            if (getppid() != profiler) /* a fork of the profiler may keep our pipe open after its death */
                break;
            if (recording.is_sampling)
                recording_flush(true);
            /* A suspended profiler reads nothing, so sampling pauses until it has caught up. */
            recording.is_paused = recording.is_sampling && outbox_backlog() > (recording.is_paused ? 0 : MAX_BACKLOG);
            if (recording.is_paused)
                recording_end_perf();
            recording.next_flush = time + BATCH_PERIOD;
            if (!recording.is_sampling || is_worth_sending(time)) {
                must_send = true;
                sent_at = time;
            }
        }
        if (files[COMMANDS].revents && (obeyed = obey_commands(commands)) != GO_ON)
            break;
        family_drop_lost_layouts();
        must_send |= native_has_news();
        must_send |= family_has_news() || files[COMMANDS].revents || was_running != launch_is_running();
    }
    recording_release_all();
    return obeyed == NOT_UNDERSTOOD ? EXIT_NOT_UNDERSTOOD : 0;
}
