#include "targets.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "threads.h"
#include "timer.h"

struct target **targets;
u32 target_count;

static struct table positions; /* maps a PID to its index in `targets`, plus one */

struct target *target_numbered(pid_t pid) {
    u32 *position = table_find(&positions, pid, 0);
    return position ? targets[*position - 1] : NULL;
}

void targets_add(struct target *target) {
    targets = resize(targets, (target_count + 1) * sizeof *targets);
    targets[target_count++] = target;
    *table_entry(&positions, target->os.pid, 0) = target_count;
}

void targets_remove_ended(void) {
    u32 kept = 0;
    for (u32 i = 0; i < target_count; i++)
        if (targets[i]->os.account.has_ended)
            target_close(targets[i]);
        else
            targets[kept++] = targets[i];
    if (kept == target_count)
        return;
    table_clear(&positions);
    for (target_count = 0; target_count < kept; target_count++)
        *table_entry(&positions, targets[target_count]->os.pid, 0) = target_count + 1;
}

bool target_update(struct target *target, const struct command *command) {
    struct layout before = target->layout;
    command_merge(&target->layout, &command->layout, sizeof target->layout);
    command_merge(&target->event, &command->event, sizeof target->event);
    if (command->forget_greenlets != ABSENT)
        target->greenlet_pages.size = 0;
    buffer_append(&target->greenlet_pages, command->numbers.data, command->numbers.size);
    return memcmp(&before, &target->layout, sizeof before);
}

void target_take_layout(struct target *target, const struct command *command) {
    target->os.reader = command->reader;
    target->os.stack_start = command->stack_start;
    target->os.namespaced = command->namespaced == 1;
    target->os.through_procfs = command->through_procfs == 1;
    target->layout = command->layout;
    target->event = (struct event){0};
    target_update(target, command);
}

void target_begin_batch(struct target *target) {
    threads_reconsider(target);
    for (u32 i = 0; i < target->threads.count; i++) {
        target->threads.items[i]->has_last_sample = false;
        target->threads.items[i]->since_tick = target->ticks;
    }
    target->scanned_at = target->clock_read_at = target->counted_period = 0;
    target->batch_first_tick = target->ticks;
    target->stalled_before = timer_stalled();
    target->batch_start = target->tasks_sampled_at = now();
}

static bool has_the_image(struct thread *thread) {
    struct proc_stat stat;
    return thread && thread_stat(&thread->os, &stat) && !stat.is_exiting &&
           stat.stack_start == thread->target->os.stack_start;
}

/* The main thread is never chosen: once it has ended, its id comes back only through an exec. */
bool target_change_reader(struct target *target) {
    if (has_the_image(thread_if_any(target, target->os.reader)))
        return false;
    threads_list(target);
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        if (thread->os.tid == target->os.pid || !has_the_image(thread))
            continue;
        target->os.reader = thread->os.tid;
        if (process_open_image(&target->os) && process_has_same_image(&target->os))
            return true;
    }
    return false;
}

void target_forget_memory(struct target *target) {
    process_close_memory(&target->os);
    target->has_layout = target->is_gil_kept = false;
    target->interpreter_count = target->prefetch.size = target->greenlet_pages.size = target->code_check = 0;
    target->hamt_types = (struct hamt_types){0};
    space_free(&target->code.space);
    target->code.pause = 0;
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        thread->state_count = thread->pthread = thread->prefetch.size = thread->known_name.until = 0;
        thread->stack_top = thread->call_prefetch.size = 0;
    }
}

void target_forget_ending(struct target *target) {
    if (target->ending.has_pidfd)
        close(target->ending.pidfd);
    target->ending = (struct ending){0};
}

void target_close(struct target *target) {
    target_forget_memory(target);
    for (u32 i = 0; i < target->threads.count; i++) {
        target->threads.items[i]->os.gone = true;
        thread_warm(target->threads.items[i]);
    }
    threads_sweep(target);
    target_forget_ending(target);
    close(target->os.directory);
    free(target->threads.items);
    free(target->hot.items);
    free(target->waiters.items);
    free(target->interpreters);
    free(target->prefetch.data);
    free(target->samples.data);
    free(target->settled.listed.data);
    free(target->greenlet_pages.data);
    free(target->inherited_counters.data);
    free(target);
}
