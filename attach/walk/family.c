#include "family.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "accounts.h"
#include "batch.h"
#include "commands.h"
#include "endings.h"
#include "events.h"
#include "launch.h"
#include "pending.h"
#include "procfs.h"
#include "sample.h"
#include "scheduler.h"
#include "settled.h"
#include "tick.h"

#define SEARCH_PAUSE (25 * MICROSECOND) /* per process on the machine */

struct target **targets;
u32 target_count;

static struct table positions; /* in `targets`, from 1, by PID */
static bool follows, is_sampling, has_news;
static bool is_taking_stock; /* what is found has been there for a while */

void family_set_sampling(bool sampling)
{
    is_sampling = sampling;
}

struct target *family_member(pid_t pid)
{
    u32 *place = table_find(&positions, pid, 0);
    return place ? targets[*place - 1] : NULL;
}

static void report_failure(pid_t pid, int error)
{
    wire_record(FAILED, (i32[]){pid, error}, 2 * sizeof(i32), NULL);
}

static bool open_layout(struct target *target)
{
    static u64 serial;
    target->layout.serial = ++serial;
    target->has_layout = true;
    target->lost = !target_open_memory(target);
    if (target->lost && procfs_lacks_descriptors())
        report_failure(target->pid, errno);
    for (u32 i = 0; i < target->threads.count; i++) {
        thread_find_inner_tid(target->threads.items[i]);
        thread_forget_lost_arrivals(target->threads.items[i]);
    }
    tick_reconsider(target);
    return !target->lost;
}

/* Its parent may have imported more since the fork, so only a new one is given what we know of that. */
static void inherit(struct target *fork, const struct target *parent, const struct task_stat *stat)
{
    fork->was_python = fork->was_fork = stat->is_fork;
    if (stat->is_exiting || stat->stack_start != parent->stack_start)
        return;
    fork->layout = parent->layout;
    fork->memory = (struct memory){fork->pid, parent->memory.file};
    fork->stack_start = parent->stack_start;
    fork->namespaced = parent->namespaced;
    if (!open_layout(fork) || fork->vector != parent->vector)
        target_forget_memory(fork);
    else
        ending_expect(fork, true);
}

static struct target *add(pid_t pid, bool is_descendant)
{
    struct target *target = zeroed(sizeof *target);
    struct task_stat stat;
    target->pid = pid;
    target->is_descendant = is_descendant;
    if (!target_open(target) || !procfs_stat(target->directory, "../stat", &stat)) {
        int error = errno;
        target_close(target);
        errno = error;
        return NULL;
    }
    targets = resize(targets, (target_count + 1) * sizeof *targets);
    targets[target_count++] = target;
    *table_entry(&positions, pid, 0) = target_count;
    memcpy(target->name, stat.name, sizeof stat.name);
    target->account.parent = stat.parent;
    scheduler_probe(target);
    threads_list(target);
    batch_begin(target);

    bool is_new = is_sampling && !is_taking_stock;
    if (is_sampling && !is_new)
        accounts_begin(target);
    const struct target *parent = family_member(stat.parent);
    if (is_new && parent && parent->has_layout && (stat.is_fork || parent->vector) && settings.mode != EVENTS)
        inherit(target, parent, &stat);
    if (is_descendant)
        wire_record(FOUND, (i32[]){pid, stat.parent, target->has_layout}, 3 * sizeof(i32), NULL);
    has_news |= !target->has_layout;
    return target;
}

/* We are a child of the target where it profiles itself, and our parent is where it has started stillframe. */
static void add_descendant(pid_t pid)
{
    static bool has_reported;
    if (family_member(pid) || pid == getpid() || pid == getppid() || add(pid, true) || !procfs_lacks_descriptors() || has_reported)
        return;
    report_failure(pid, errno);
    has_reported = true;
}

static void add_listed(const char *children)
{
    char *list = children ? strdup(children) : NULL, *at = list;
    for (pid_t pid; at && (pid = strtol(at, &at, 10));)
        add_descendant(pid);
    free(list);
}

static bool kernel_lists_children(void)
{
    static enum { UNKNOWN, NO, YES } answer;
    if (answer == UNKNOWN)
        answer = access("/proc/thread-self/children", F_OK) ? NO : YES;
    return answer == YES;
}

void family_find_children(struct target *target)
{
    for (u32 i = 0; i < target->hot.count && follows && kernel_lists_children(); i++) {
        struct thread *thread = target->hot.items[i];
        if (thread->may_have_forked)
            add_listed(procfs_read(thread, CHILDREN));
        thread->may_have_forked = false;
    }
}

static struct { int directory; struct table strangers, seen; u64 searched_at; } everyone;

static void consider(void *unused, pid_t pid)
{
    (void)unused;
    char path[32];
    struct task_stat stat;
    snprintf(path, sizeof path, "%d/stat", pid);
    if (family_member(pid))
        return;
    if (!table_find(&everyone.strangers, pid, 0) && procfs_stat(everyone.directory, path, &stat)
        && (family_member(stat.parent) || stat.parent == getpid()))
        add_descendant(pid);
    else
        *table_entry(&everyone.seen, pid, 0) = 1;
}

/* Where the kernel lists no children, as gVisor does not: only a PID that was not there before is looked at. */
static void search_all_processes(void)
{
    if (!everyone.directory)
        everyone.directory = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (is_taking_stock)
        table_clear(&everyone.strangers);
    procfs_list(everyone.directory, consider, NULL);
    table_clear(&everyone.strangers);
    everyone.strangers = everyone.seen;
    everyone.seen = (struct table){0};
    everyone.searched_at = now();
}

static void find_descendants(u32 from, bool of_every_thread)
{
    if (follows && !kernel_lists_children())
        search_all_processes();
    if (!follows || !kernel_lists_children())
        return;
    add_listed(launch_list_orphans());
    for (u32 i = from; i < target_count; i++) {
        struct target *target = targets[i];
        if (of_every_thread) {
            threads_list(target);
            tick_reconsider(target);
        }
        for (u32 j = 0; j < target->hot.count; j++) {
            struct thread *thread = target->hot.items[j];
            if (of_every_thread)
                thread->may_have_forked = true;
            else if (settings.mode == EVENTS || settings.period << target->holds.doublings > REVIEW_PERIOD)
                thread_has_run(thread);
        }
        family_find_children(target);
    }
}

void family_search(void)
{
    if (follows && !kernel_lists_children() && now() >= everyone.searched_at + everyone.strangers.count * SEARCH_PAUSE)
        search_all_processes();
}

void family_follow(void)
{
    follows = true;
    find_descendants(0, true);
}

bool family_is_followed(void)
{
    return follows;
}

void family_watch(pid_t pid, bool is_descendant)
{
    is_taking_stock = true;
    if (family_member(pid) || add(pid, is_descendant))
        find_descendants(target_count - 1, true);
    else
        report_failure(pid, errno);
    is_taking_stock = false;
}

void family_set_layout(struct target *target, char *facts)
{
    if (target->has_layout)
        return;
    parse_layout(target, facts);
    if (!open_layout(target))
        return;
    ending_expect(target, false);
    thread_stat(thread_numbered(target, target->memory.pid), &(struct task_stat){0}); /* it may have called exec since */
}

void family_review(void)
{
    u64 time = now();
    find_descendants(0, !is_sampling);
    for (u32 i = 0; i < target_count && is_sampling; i++)
        if (!family_member(targets[i]->account.parent) && time > targets[i]->account.read_at + targets[i]->threads.count * SCAN_PAUSE)
            accounts_read(targets[i]); /* no parent of ours will tell us its last moments */
}

void family_note_exit(pid_t pid)
{
    struct task_stat stat;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    if (follows && is_sampling && procfs_stat(AT_FDCWD, path, &stat) && stat.parent == getpid() && !stat.is_thread)
        add_descendant(pid);
    if (family_member(pid))
        accounts_read(family_member(pid));
}

void family_drop_lost_layouts(void)
{
    for (u32 i = 0; i < target_count; i++) {
        struct target *target = targets[i];
        if (target->lost && target->maps >= 0 && target_change_reader(target))
            target->lost = false;
        if (!target->lost)
            continue;
        pending_abandon(target);
        for (u32 j = 0; j < target->threads.count; j++)
            sample_forget(target->threads.items[j]);
        events_end(target);
        settled_audit(target);
        struct task_stat stat = {0};
        bool is_there = procfs_stat(target->directory, "../stat", &stat);
        target->was_python = !is_there || stat.is_exiting;
        target->was_fork = stat.is_fork;
        if (is_there) {
            memcpy(target->name, stat.name, sizeof stat.name);
            ending_note_loss(target, &stat);
        }
        target_forget_memory(target);
        wire_record(LOST, &target->pid, sizeof target->pid, NULL);
        has_news |= !target->is_descendant || !target->was_python;
    }
}

void family_remove_ended(void)
{
    u32 kept = 0;
    for (u32 i = 0; i < target_count; i++)
        if (targets[i]->account.has_ended)
            target_close(targets[i]);
        else
            targets[kept++] = targets[i];
    if (kept == target_count)
        return;
    table_clear(&positions);
    for (target_count = 0; target_count < kept; target_count++)
        *table_entry(&positions, targets[target_count]->pid, 0) = target_count + 1;
}

bool family_has_news(void)
{
    bool had_news = has_news;
    has_news = false;
    return had_news;
}
