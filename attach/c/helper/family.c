#include "family.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "accounts.h"
#include "endings.h"
#include "helper/samples/catch.h"
#include "helper/samples/pending.h"
#include "helper/samples/perf.h"
#include "helper/samples/settled.h"
#include "helper/state/outbox.h"
#include "helper/state/targets.h"
#include "helper/state/threads.h"
#include "kernel/launch.h"
#include "kernel/scheduler.h"

#define SEARCH_PAUSE (25 * MICROSECOND) /* between searches of /proc, per unrelated process */

static bool is_sampling, has_news;
static bool finds_existing; /* the processes being found are not new, so their CPU time so far is excluded */

void family_set_sampling(bool sampling) {
    is_sampling = sampling;
}

static void report_failure(pid_t pid, int error) {
    OUTBOX_MESSAGE(RECORD_FAILED, (struct failed){pid, error});
}

static bool open_layout(struct target *target) {
    static u64 serial;
    target->layout.serial = ++serial;
    target->has_layout = true;
    target->os.lost = !process_open_memory(&target->os);
    if (target->os.lost && procfs_lacks_descriptors())
        report_failure(target->os.pid, errno);
    for (u32 i = 0; i < target->threads.count; i++) {
        thread_find_inner_tid(&target->threads.items[i]->os);
        thread_forget_lost_arrivals(&target->threads.items[i]->os);
    }
    threads_reconsider(target);
    return !target->os.lost;
}

/* Only a new fork inherits: the parent of an older one may have imported modules since, and changed its layout. */
static void inherit(struct target *fork, const struct target *parent, const struct proc_stat *stat) {
    fork->was_python = fork->was_fork = stat->is_fork;
    if (stat->is_exiting || stat->stack_start != parent->os.stack_start)
        return;
    fork->layout = parent->layout;
    fork->os.reader = fork->os.pid;
    fork->os.through_procfs = parent->os.through_procfs;
    fork->os.stack_start = parent->os.stack_start;
    fork->os.namespaced = parent->os.namespaced;
    if (!open_layout(fork) || fork->os.auxv_hash != parent->os.auxv_hash)
        target_forget_memory(fork);
    else
        ending_expect(fork, true);
}

static struct target *add(pid_t pid, bool is_descendant) {
    struct target *target = zeroed(sizeof *target);
    struct proc_stat stat;
    target->os.pid = pid;
    target->os.is_descendant = is_descendant;
    if (!process_open(&target->os) || !procfs_stat(target->os.directory, "../stat", &stat)) {
        int error = errno;
        target_close(target);
        errno = error;
        return NULL;
    }
    targets_add(target);
    memcpy(target->os.name, stat.name, sizeof stat.name);
    target->os.account.parent = stat.parent;
    scheduler_detect(&target->os);
    threads_list(target);
    target_begin_batch(target);

    bool is_new = is_sampling && !finds_existing;
    if (is_sampling && !is_new)
        accounts_begin(target);
    const struct target *parent = target_numbered(stat.parent);
    if (is_new && parent && parent->has_layout && (stat.is_fork || parent->os.auxv_hash) &&
        settings.mode != MODE_EVENTS)
        inherit(target, parent, &stat);
    if (is_descendant)
        OUTBOX_MESSAGE(RECORD_FOUND, (struct found){pid, stat.parent, target->has_layout});
    has_news |= !target->has_layout;
    return target;
}

/* The helper is never watched, though it is a child of a target that profiles itself. Nor is the profiler, though it is
 * a child of a target that has started stillframe. */
static void add_descendant(pid_t pid) {
    static bool has_reported;
    if (target_numbered(pid) || pid == getpid() || pid == getppid() || add(pid, true) || !procfs_lacks_descriptors() ||
        has_reported)
        return;
    report_failure(pid, errno);
    has_reported = true;
}

static void add_listed(const char *children) {
    char *list = children ? strdup(children) : NULL, *at = list;
    for (pid_t pid; at && (pid = strtol(at, &at, 10));)
        add_descendant(pid);
    free(list);
}

static bool kernel_lists_children(void) {
    static enum { UNKNOWN, NO, YES } answer;
    if (answer == UNKNOWN)
        answer = access("/proc/thread-self/children", F_OK) ? NO : YES;
    return answer == YES;
}

void family_find_children(struct target *target) {
    for (u32 i = 0; i < target->hot.count && follows_descendants && kernel_lists_children(); i++) {
        struct thread *thread = target->hot.items[i];
        if (thread->os.may_have_forked)
            add_listed(thread_read_file(&thread->os, CHILDREN));
        thread->os.may_have_forked = false;
    }
}

static struct {
    int directory;
    struct table unrelated, seen; /* the PIDs that were no descendants at the last search, and at this one */
    u64 searched_at;
} machine;

static void consider(void *unused, pid_t pid) {
    (void)unused;
    char path[32];
    struct proc_stat stat;
    snprintf(path, sizeof path, "%d/stat", pid);
    if (target_numbered(pid))
        return;
    if (!table_find(&machine.unrelated, pid, 0) && procfs_stat(machine.directory, path, &stat) &&
        (target_numbered(stat.parent) || stat.parent == getpid()))
        add_descendant(pid);
    else
        *table_entry(&machine.seen, pid, 0) = 1;
}

/* For kernels that list no children, such as gVisor. Only a PID that is new since the last search is examined. */
static void search_all_processes(void) {
    if (!machine.directory)
        machine.directory = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (finds_existing)
        table_clear(&machine.unrelated);
    procfs_list(machine.directory, consider, NULL);
    table_clear(&machine.unrelated);
    machine.unrelated = machine.seen;
    machine.seen = (struct table){0};
    machine.searched_at = now();
}

static void find_descendants(u32 from, bool of_every_thread) {
    if (follows_descendants && !kernel_lists_children())
        search_all_processes();
    if (!follows_descendants || !kernel_lists_children())
        return;
    add_listed(launch_list_orphans());
    for (u32 i = from; i < target_count; i++) {
        struct target *target = targets[i];
        if (of_every_thread) {
            threads_list(target);
            threads_reconsider(target);
        }
        for (u32 j = 0; j < target->hot.count; j++) {
            struct thread *thread = target->hot.items[j];
            if (of_every_thread)
                thread->os.may_have_forked = true;
            else if (settings.mode == MODE_EVENTS || settings.period << target->holds.doublings > REVIEW_PERIOD)
                thread_has_run(&thread->os);
        }
        family_find_children(target);
    }
}

void family_search(void) {
    if (follows_descendants && !kernel_lists_children() &&
        now() >= machine.searched_at + machine.unrelated.count * SEARCH_PAUSE)
        search_all_processes();
}

void family_follow(void) {
    follows_descendants = true;
    find_descendants(0, true);
}

void family_watch(pid_t pid, bool is_descendant) {
    finds_existing = true;
    if (target_numbered(pid) || add(pid, is_descendant))
        find_descendants(target_count - 1, true);
    else
        report_failure(pid, errno);
    finds_existing = false;
}

void family_set_layout(struct target *target, const struct command *command) {
    if (target->has_layout)
        return;
    target_take_layout(target, command);
    if (!open_layout(target))
        return;
    ending_expect(target, false);
    /* This sets `lost` if the process has called exec since the profiler read its layout. */
    thread_stat(&thread_numbered(target, target->os.reader)->os, &(struct proc_stat){0});
}

void family_review(void) {
    u64 time = now();
    find_descendants(0, !is_sampling);
    for (u32 i = 0; i < target_count && is_sampling; i++)
        if (!target_numbered(targets[i]->os.account.parent) &&
            time > targets[i]->os.account.read_at + targets[i]->threads.count * SCAN_PAUSE)
            accounts_read(targets[i]); /* we do not watch its parent, so its time is lost once it is reaped */
}

void family_note_exit(pid_t pid) {
    struct proc_stat stat;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (follows_descendants && is_sampling && procfs_stat(AT_FDCWD, path, &stat) && stat.parent == getpid() &&
        !stat.is_thread)
        add_descendant(pid);
    if (target_numbered(pid))
        accounts_read(target_numbered(pid));
}

void family_drop_lost_layouts(void) {
    for (u32 i = 0; i < target_count; i++) {
        struct target *target = targets[i];
        if (target->os.lost && target->os.image_file >= 0 && target_change_reader(target))
            target->os.lost = false;
        if (!target->os.lost)
            continue;
        pending_abandon(target);
        for (u32 j = 0; j < target->threads.count; j++)
            sample_forget(target->threads.items[j]);
        perf_end(target);
        settled_audit(target);
        struct proc_stat stat = {0};
        bool is_there = procfs_stat(target->os.directory, "../stat", &stat);
        target->was_python = !is_there || stat.is_exiting;
        target->was_fork = stat.is_fork;
        if (is_there) {
            memcpy(target->os.name, stat.name, sizeof stat.name);
            ending_note_loss(target, &stat);
        }
        target_forget_memory(target);
        OUTBOX_MESSAGE(RECORD_LOST, (struct lost){target->os.pid});
        has_news |= !target->os.is_descendant || !target->was_python;
    }
}

bool family_has_news(void) {
    bool had_news = has_news;
    has_news = false;
    return had_news;
}
