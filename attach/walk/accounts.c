#include "accounts.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "endings.h"
#include "family.h"
#include "procfs.h"
#include "scheduler.h"

/* The clock is read by PID, so it counts only if the directory shows afterwards that the process is still there. */
static void read_through_stat(struct target *target, u64 own)
{
    struct account *account = &target->account;
    struct task_stat stat = {0};
    char path[32];
    snprintf(path, sizeof path, "%d/stat", target->pid);
    errno = 0;
    bool is_read = procfs_stat(target->directory, path, &stat);
    if (!is_read && procfs_lacks_descriptors())
        return;
    if (!is_read || stat.state == 'X') {
        /* A thread that calls exec takes its leader's place, and one look can fall between. */
        account->has_ended = !procfs_stat(target->directory, path, &stat) || stat.state == 'X';
        own = target->accounted;
    }
    account->own = account->own_at_stat = MAX(account->own, own);
    if (account->has_ended || stat.state == 'Z')
        ending_check(target);
    if (account->has_ended)
        return;
    account->reaped = stat.reaped;
    account->parent = stat.parent;
    account->ignores_children = stat.ignores_children;
    memcpy(target->name, stat.name, sizeof stat.name);
}

/* A process that has not run has reaped nobody. */
void accounts_read(struct target *target)
{
    target->account.read_at = now();
    u64 own = read_clock(target->clock);
    if (!target->account.has_ended && (!own || own != target->account.own_at_stat))
        read_through_stat(target, own);
}

void accounts_begin(struct target *target)
{
    accounts_read(target);
    if (target->account.has_ended) /* its parent has its time already */
        target->account.parent = 0;
    target->account.own_reported = target->account.own;
    target->account.reaped_explained = target->account.reaped;
    for (u32 i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        thread_has_run(thread);
        thread->runtime_reported = thread->runtime_credited = thread->scheduling.runtime;
    }
}

static struct target *parent_of(const struct target *target)
{
    struct target *parent = family_member(target->account.parent);
    return parent && !parent->account.ignores_children ? parent : NULL;
}

void accounts_read_all(void)
{
    for (u32 i = 0; i < target_count; i++)
        accounts_read(targets[i]);
    for (u32 i = target_count; i--;) { /* children are found after their parents */
        struct target *target = targets[i], *parent = parent_of(target);
        struct account *account = &target->account;
        if (account->has_ended && parent)
            parent->account.reaped_explained += account->own + MAX(account->reaped, account->reaped_explained);
        else if (!account->has_ended && parent && parent->account.has_ended) /* it has been adopted */
            read_through_stat(target, account->own);
    }
}

bool accounts_has_vanished(const struct target *target)
{
    const struct target *parent = family_member(target->account.parent);
    return target->account.has_ended && parent && parent->account.ignores_children;
}

u64 accounts_take_own(struct target *target)
{
    u64 before = target->account.own_reported;
    return (target->account.own_reported = MAX(before, target->account.own)) - before;
}

u64 accounts_take_reaped(struct target *target)
{
    u64 before = target->account.reaped_explained;
    return family_is_followed() ? (target->account.reaped_explained = MAX(before, target->account.reaped)) - before : 0;
}
