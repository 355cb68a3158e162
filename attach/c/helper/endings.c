#include "endings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "helper/state/outbox.h"
#include "helper/state/targets.h"

#define TIME_TO_EXEC (20 * MILLISECOND)
#define UNKNOWN (-1)

/* The start of struct pidfd_info, from <linux/pidfd.h> of Linux 6.15, which few build machines have. */
struct exit_info {
    u64 mask, cgroup;
    u32 ids[11];
    i32 status;
};
#define GET_INFO _IOWR(0xFF, 11, struct exit_info)
#define INFO_EXIT 8
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

static bool is_wanted, stat_has_status;
static int pidfds = -1;

/* A pidfd keeps the status after the reaping. Before Linux 6.15 it only wakes us, often in time to see the zombie. */
static void open_pidfd(struct target *target) {
    struct ending *ending = &target->ending;
    if (!is_wanted || !ending->is_python || ending->has_pidfd ||
        (ending->pidfd = syscall(SYS_pidfd_open, target->os.pid, 0)) < 0)
        return;
    /* A pidfd is opened by PID, so it is kept only if the directory then shows that the process is still there. */
    ending->has_pidfd = procfs_may_keep(3 * ending->pidfd) && !faccessat(target->os.directory, "../stat", F_OK, 0);
    if (ending->has_pidfd)
        epoll_ctl(pidfds, EPOLL_CTL_ADD, ending->pidfd,
                  &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.u32 = target->os.pid}});
    else
        close(ending->pidfd);
}

void endings_watch(void) {
    struct proc_stat own;
    if (is_wanted)
        return;
    is_wanted = true;
    /* gVisor gives 0 for every status, and for the start of the stack. */
    stat_has_status = procfs_stat(AT_FDCWD, "/proc/self/stat", &own) && own.stack_start;
    pidfds = epoll_create1(EPOLL_CLOEXEC);
    for (u32 i = 0; i < target_count; i++)
        open_pidfd(targets[i]);
}

int endings_descriptor(void) {
    return pidfds;
}

void endings_serve(void) {
    struct epoll_event ready[32];
    for (int count = epoll_wait(pidfds, ready, 32, 0); count-- > 0;)
        if (target_numbered(ready[count].data.u32))
            ending_check(target_numbered(ready[count].data.u32));
}

/* Most forks only start another program, whose failure is not a crash of Python. */
void endings_review(void) {
    u64 time = is_wanted ? now() : 0;
    for (u32 i = 0; i < target_count && is_wanted; i++) {
        struct ending *ending = &targets[i]->ending;
        struct proc_stat stat;
        if (!ending->is_python || !ending->doubted_until || time < ending->doubted_until)
            continue;
        char path[32];
        snprintf(path, sizeof path, "%d/stat", targets[i]->os.reader); /* its main thread may have ended */
        if (!procfs_stat(targets[i]->os.directory, path, &stat) || stat.is_exiting)
            continue;
        ending->doubted_until = 0;
        ending->is_python = stat.stack_start == targets[i]->os.stack_start && stat.is_fork == ending->is_fork;
    }
}

void ending_expect(struct target *target, bool is_inherited) {
    struct proc_stat stat;
    struct ending *ending = &target->ending;
    ending->is_python = true;
    ending->is_fork =
        is_inherited ? target->was_fork : procfs_stat(target->os.directory, "../stat", &stat) && stat.is_fork;
    ending->doubted_until = is_inherited ? now() + TIME_TO_EXEC : 0;
    open_pidfd(target);
}

void ending_note_loss(struct target *target, const struct proc_stat *stat) {
    bool has_same_stack = stat->stack_start && stat->stack_start == target->os.stack_start;
    if (stat->is_fork != target->ending.is_fork || !(stat->is_exiting || stat->state == 'Z' || has_same_stack))
        target_forget_ending(target);
}

static int status_from_pidfd(const struct ending *ending) {
    struct exit_info info = {.mask = INFO_EXIT};
    return ending->has_pidfd && !ioctl(ending->pidfd, GET_INFO, &info) && info.mask & INFO_EXIT ? info.status : UNKNOWN;
}

void ending_check(struct target *target) {
    struct ending *ending = &target->ending;
    struct proc_stat stat;
    if (!is_wanted || !ending->is_python)
        return;
    /* Without ptrace access, a zombie's status reads as 0. Reading `exe` needs that access too, and says so. */
    bool has_access = readlinkat(target->os.directory, "../exe", &(char){0}, 1) > 0 || errno == ENOENT;
    bool is_there = procfs_stat(target->os.directory, "../stat", &stat);
    /* A main thread that has ended before the others is a zombie too. */
    bool is_zombie = is_there && (stat.state == 'Z' || stat.state == 'X') && stat.threads == 1;
    int status = is_zombie && stat_has_status && (stat.status || has_access) ? stat.status : status_from_pidfd(ending);
    if (status == UNKNOWN && !target->os.account.has_ended && (!is_zombie || ending->has_pidfd))
        return; /* it is still alive, or the pidfd may yet give its status */
    /* A pidfd, and `stat` before Linux 5.17, give the main thread's status, which is 0 if that thread ended first. */
    if (!status && target->os.reader != target->os.pid)
        status = UNKNOWN;
    if (is_zombie ? stat.is_fork == ending->is_fork : !ending->doubted_until)
        OUTBOX_MESSAGE(RECORD_ENDED, (struct ended){target->os.pid, status});
    target_forget_ending(target);
}
