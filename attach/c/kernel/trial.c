#include "trial.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stop.h"

#define PATIENCE (5 * SECOND)

enum { WORKS, NO_CHILD, NOT_TRACED, NOT_STOPPED, NOT_RESUMED };

static bool makes_progress(const volatile u64 *turns) {
    u64 before = *turns;
    for (u64 until = now() + PATIENCE; *turns == before && now() < until;)
        usleep(200);
    return *turns != before;
}

static int stop_and_release(pid_t child, const volatile u64 *turns) {
    if (!makes_progress(turns))
        return NO_CHILD;
    struct stop stop = {.tid = child, .leader = child};
    enum outcome outcome = stop_request(&stop, NULL, 0, false);
    for (u64 until = now() + PATIENCE; outcome == PENDING && now() < until; outcome = stop_poll(&stop))
        usleep(200);
    if (outcome != STOPPED)
        return outcome == REFUSED ? NOT_TRACED : NOT_STOPPED;
    return stop_release(&stop) == OVER && makes_progress(turns) ? WORKS : NOT_RESUMED;
}

int trial_run(void) {
    volatile u64 *turns = mmap(NULL, sizeof *turns, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t parent = getpid(), child = turns == MAP_FAILED ? -1 : fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (++*turns % 1000000 || getppid() == parent)
            ;
        _exit(0);
    }
    if (child < 0)
        return NO_CHILD;
    int verdict = stop_and_release(child, turns);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return verdict;
}
