#include "batch.h"

#include <string.h>

#include "accounts.h"
#include "dormant.h"
#include "family.h"
#include "helper/samples/perf.h"
#include "helper/samples/samples.h"
#include "helper/samples/settled.h"
#include "helper/state/outbox.h"
#include "helper/state/targets.h"
#include "helper/state/timer.h"
#include "kernel/scheduler.h"

#define IDLE_BATCH_PERIOD (2 * SECOND)
#define WORTH_TELLING (10 * MILLISECOND) /* the least CPU time reported for a thread; or a period, if that is less */

static void send_threads_cpu(struct target *target) {
    static struct buffer rows;
    rows.size = 0;
    for (u32 i = 0; i < target->hot.count && target->threads.count > 1; i++) {
        struct thread *thread = target->hot.items[i];
        if (target->os.has_switches)
            thread_has_run(&thread->os);
        struct thread_cpu row = {thread->os.tid, thread->os.scheduling.runtime - thread->os.runtime_reported};
        if (row.cpu >= MIN(WORTH_TELLING, settings.period) && !thread->os.gone)
            buffer_append(&rows, &row, sizeof row);
    }
    for (u32 i = 0; i < target->hot.count; i++)
        target->hot.items[i]->os.runtime_reported = target->hot.items[i]->os.scheduling.runtime;
    if (rows.size)
        outbox_record(RECORD_THREADS_CPU, NULL, 0, &rows);
}

/* Estimates the CPU time from the samples, for a process whose last moments the kernel has counted nowhere. The
 * estimate for a short-lived child also stands for other such children that no tick met. */
static u64 estimate_cpu(const struct target *target, const struct batch *batch) {
    const struct sample *samples = (const struct sample *)target->samples.data;
    u64 running = 0, elapsed = batch->end - batch->start;
    for (size_t i = 0; i < target->samples.size / sizeof *samples; i++)
        running += samples[i].state == STATE_RUNNING ? samples[i].ticks : 0;
    return running * (elapsed - MIN(elapsed, batch->stalled)) / batch->ticks;
}

/* A row costs the profiler about as much as its tick cost us, so equal ones with no hold or duration are merged. */
static void add_up_equal_samples(struct target *target) {
    struct table rows = {0};
    struct sample *samples = (struct sample *)target->samples.data;
    u32 kept = 0;
    for (size_t i = 0; i < target->samples.size / sizeof *samples; i++) {
        struct sample key = samples[i];
        key.time = key.seen_at = key.ticks = 0;
        u32 *row =
            key.stack && !key.hold && !key.duration ? table_entry(&rows, hash_bytes((u8 *)&key, sizeof key), 0) : NULL;
        if (row && *row) {
            samples[*row - 1].ticks += samples[i].ticks;
            samples[*row - 1].seen_at = samples[i].seen_at;
            continue;
        }
        samples[kept++] = samples[i];
        if (row)
            *row = kept;
    }
    target->samples.size = kept * sizeof *samples;
    table_clear(&rows);
}

static void send(struct target *target) {
    for (u32 i = 0; i < target->threads.count; i++)
        sample_complete(target->threads.items[i]);
    if (settings.sums && settings.mode != MODE_EVENTS)
        add_up_equal_samples(target);
    struct batch batch = {
        .start = target->batch_start,
        .end = now(),
        .stalled = timer_stalled() - target->stalled_before,
        .cpu = settings.mode == MODE_EVENTS ? 0 : accounts_take_own(target),
        .events = settings.mode == MODE_EVENTS ? perf_counted(target) : 0,
        .reaped = accounts_take_reaped(target),
        .period = settings.period,
        .pid = target->os.pid,
        .ticks = target->ticks - target->batch_first_tick,
        .late_samples = target->late_samples,
        .skipped_ticks = target->holds.skipped_ticks,
        .doublings = target->holds.most_doublings,
        .has_own_sigurg = target->has_own_sigurg,
        .is_last = target->os.account.has_ended,
    };
    memcpy(batch.name, target->os.name, sizeof batch.name);
    if (settings.mode != MODE_EVENTS && batch.ticks && accounts_has_vanished(target))
        batch.cpu = estimate_cpu(target, &batch);
    if (settings.mode != MODE_EVENTS)
        send_threads_cpu(target);
    outbox_batch(&batch, &target->samples);
    target->samples.size = target->late_samples = target->holds.skipped_ticks = 0;
    target->holds.most_doublings = target->holds.doublings;
    target->batch_first_tick = target->ticks;
    target->batch_start = batch.end;
    target->stalled_before += batch.stalled;
}

static bool may_wait(const struct target *target, u64 time) {
    const struct account *account = &target->os.account;
    return target_count > FEW_TARGETS && !account->has_ended && account->own == account->own_reported &&
           dormant_is_silent(target) && time < target->batch_start + IDLE_BATCH_PERIOD;
}

void batch_send_all(bool is_routine) {
    accounts_read_all();
    for (u32 i = 0; i < target_count; i++) {
        struct target *target = targets[i];
        settled_audit(target);
        target->os.lost |= target->has_layout && (target->os.account.has_ended || !process_has_same_image(&target->os));
    }
    family_drop_lost_layouts();
    u64 time = now();
    for (u32 i = 0; i < target_count; i++)
        if (!is_routine || !may_wait(targets[i], time))
            send(targets[i]);
    outbox_record(RECORD_ROUND_END, NULL, 0, NULL);
    targets_remove_ended();
}
