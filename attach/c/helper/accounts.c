#include "accounts.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "endings.h"
#include "helper/state/targets.h"
#include "kernel/scheduler.h"

/* The clock is read by PID, which can be reused. So `own` counts only if the directory then shows the same process. */
static void read_through_stat(struct target *target, u64 own) {
    struct account *account = &target->os.account;
    struct proc_stat stat = {0};
    char path[32];
    snprintf(path, sizeof path, "%d/stat", target->os.pid);
    errno = 0;
    bool is_read = procfs_stat(target->os.directory, path, &stat);
    if (!is_read && procfs_lacks_descriptors())
        return;
    if (!is_read || stat.state == 'X') {
        /* A thread that calls exec takes its leader's id, and one read can fall in the gap, so we read again. */
        account->has_ended = !procfs_stat(target->os.directory, path, &stat) || stat.state == 'X';
        own = target->os.accounted;
    }
    account->own = account->own_at_stat = MAX(account->own, own);
    if (account->has_ended || stat.state == 'Z')
        ending_check(target);
    if (account->has_ended)
        return;
    account->reaped = stat.reaped;
    account->parent = stat.parent;
    account->ignores_children = stat.ignores_children;
    memcpy(target->os.name, stat.name, sizeof stat.name);
}

/* A process that has not run cannot have reaped a child, so `stat` is read only if its clock has moved or failed. */
void accounts_read(struct target *target) {
    target->os.account.read_at = now();
    u64 own = read_clock(target->os.clock);
    if (!target->os.account.has_ended && (!own || own != target->os.account.own_at_stat))
        read_through_stat(target, own);
}

void accounts_begin(struct target *target) {
    accounts_read(target);
    if (target->os.account.has_ended) /* its parent has its time already */
        target->os.account.parent = 0;
    target->os.account.own_reported = target->os.account.own;
    target->os.account.reaped_explained = target->os.account.reaped;
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        thread_has_run(&thread->os);
        thread->os.runtime_reported = thread->os.runtime_credited = thread->os.scheduling.runtime;
    }
}

static struct target *parent_of(const struct target *target) {
    struct target *parent = target_numbered(target->os.account.parent);
    return parent && !parent->os.account.ignores_children ? parent : NULL;
}

void accounts_read_all(void) {
    for (u32 i = 0; i < target_count; i++)
        accounts_read(targets[i]);
    for (u32 i = target_count; i--;) { /* backwards, so that children come before their parents */
        struct target *target = targets[i], *parent = parent_of(target);
        struct account *account = &target->os.account;
        if (account->has_ended && parent)
            parent->os.account.reaped_explained += account->own + MAX(account->reaped, account->reaped_explained);
        else if (!account->has_ended && parent && parent->os.account.has_ended) /* it has a new parent */
            read_through_stat(target, account->own);
    }
}

bool accounts_has_vanished(const struct target *target) {
    const struct target *parent = target_numbered(target->os.account.parent);
    return target->os.account.has_ended && parent && parent->os.account.ignores_children;
}

u64 accounts_take_own(struct target *target) {
    u64 before = target->os.account.own_reported;
    return (target->os.account.own_reported = MAX(before, target->os.account.own)) - before;
}

u64 accounts_take_reaped(struct target *target) {
    u64 before = target->os.account.reaped_explained;
    return follows_descendants ? (target->os.account.reaped_explained = MAX(before, target->os.account.reaped)) - before
                               : 0;
}
