/* What the kernel alone charges for a tick: floor PID HZ SECONDS STOP
 *
 * It wakes, seizes, interrupts, waits, reads 8 KiB once and detaches; with STOP 0 it only wakes and reads. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int count, char **arguments)
{
    static char copy[8192], path[64];
    if (count != 5)
        return 2;
    pid_t pid = atoi(arguments[1]);
    long period = 1000000000 / atoi(arguments[2]), slot = now(), end = slot + atoi(arguments[3]) * 1000000000L, ticks = 0;
    unsigned long start;
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    if (fscanf(fopen(path, "r"), "%lx", &start) != 1)
        return 1;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int stops = atoi(arguments[4]); slot < end; ticks++) {
        long due = slot + random() % period;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
        slot = slot + 2 * period > now() ? slot + period : now();
        if (stops && (ptrace(PTRACE_SEIZE, pid, 0, 0) || ptrace(PTRACE_INTERRUPT, pid, 0, 0) || waitpid(pid, NULL, __WALL) != pid))
            return 1;
        process_vm_readv(pid, &(struct iovec){copy, sizeof copy}, 1, &(struct iovec){(void *)start, sizeof copy}, 1, 0);
        if (stops)
            ptrace(PTRACE_DETACH, pid, 0, 0);
    }
    printf("ticks: %ld\n", ticks);
}
