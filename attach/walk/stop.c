#include "stop.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "launch.h"

/* The kernel's own codes for an interrupted call that it will start again. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#if defined(__x86_64__)
#define REGISTER(name) ((void *)offsetof(struct user, regs.name))

/* A few calls (epoll_wait, socket calls with a timeout) fail with EINTR when a stop interrupts
 * them. ERESTARTNOHAND starts them again, unless a signal handler runs and EINTR is due anyway. */
static bool resume_interrupted_call(pid_t tid)
{
    long result = ptrace(PTRACE_PEEKUSER, tid, REGISTER(rax), NULL);
    if (result != -EINTR && (result > -ERESTARTSYS || result < -ERESTART_RESTARTBLOCK))
        return false;
    long call = ptrace(PTRACE_PEEKUSER, tid, REGISTER(orig_rax), NULL);
    if (call >= 0 && result == -EINTR && call != SYS_close) /* close has closed, even so */
        ptrace(PTRACE_POKEUSER, tid, REGISTER(rax), (void *)-ERESTARTNOHAND);
    return call >= 0;
}
#else
static bool resume_interrupted_call(pid_t tid)
{
    (void)tid;
    return false;
}
#endif

enum outcome stop_poll(struct stop *stop)
{
    /* Without WNOWAIT the kernel forgets the thread's signal, which our death would then lose. */
    siginfo_t info = {0};
    u64 time = now();
    if (waitid(P_PID, stop->tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL)) {
        /* A thread that calls exec takes over its leader's id, and stops under that. */
        if (stop->tid == stop->leader || ptrace(PTRACE_INTERRUPT, stop->leader, NULL, NULL))
            return OVER;
        stop->tid = stop->leader;
        return PENDING;
    }
    if (info.si_code == CLD_TRAPPED) {
        bool is_event = info.si_status >> 8;
        stop->signal = is_event ? 0 : info.si_status;
        /* Where job control stopped it, the EINTR is not ours to mend. */
        stop->in_sleep = (is_event && (info.si_status & 0xff) != SIGTRAP) || resume_interrupted_call(stop->tid);
        return STOPPED;
    }
    if (!info.si_pid) {
        stop->since = time;
        /* The launched command is our child too: exec in another thread leaves it to us untraced. */
        return launch_is_command(stop->tid) && ptrace(PTRACE_INTERRUPT, stop->tid, NULL, NULL) ? OVER : PENDING;
    }
    if (info.si_code != CLD_STOPPED)
        launch_reap(stop->tid); /* its own parent hears of the exit only once we have */
    return OVER;
}

enum outcome stop_request(struct stop *stop, u64 spin)
{
    if (ptrace(PTRACE_SEIZE, stop->tid, NULL, NULL))
        return errno == ESRCH ? OVER : REFUSED;
    u64 asked = stop->since = now();
    ptrace(PTRACE_INTERRUPT, stop->tid, NULL, NULL);
    enum outcome outcome;
    do
        outcome = stop_poll(stop);
    while (outcome == PENDING && stop->since < asked + spin);
    return outcome;
}

enum outcome stop_release(struct stop *stop)
{
    return ptrace(PTRACE_DETACH, stop->tid, NULL, (void *)(long)stop->signal) ? PENDING : OVER;
}
