#include "stop.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "launch.h"

/* The kernel's own codes for an interrupted call that it will start again. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define SEIZE_PATIENCE_US 10000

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

static bool is_changing_signal_mask(pid_t tid)
{
    return ptrace(PTRACE_PEEKUSER, tid, REGISTER(orig_rax), NULL) == SYS_rt_sigprocmask;
}
#else
#define is_changing_signal_mask(tid) false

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

static sigjmp_buf out_of_patience;
static volatile sig_atomic_t is_seizing;

static void give_up_seizing(int signal)
{
    if (is_seizing)
        siglongjmp(out_of_patience, signal);
}

void stop_prepare(void)
{
    struct sigaction action = {.sa_handler = give_up_seizing, .sa_flags = SA_NODEFER | SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    sigaddset(&action.sa_mask, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

/* With __WCLONE a mere child, as the launched command is, does not count. */
static bool is_our_tracee(pid_t tid)
{
    return !waitid(P_PID, tid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WCLONE);
}

/* Gives 0 or an errno. PTRACE_SEIZE waits for an exec to end, and an exec waits for us to reap the traced
 * threads that it has killed. So while we trace others, an alarm ends the wait. Its handler must jump out,
 * as the kernel would start the call again. */
static int seize(pid_t tid, long options, bool traces_others)
{
    if (!traces_others)
        return ptrace(PTRACE_SEIZE, tid, NULL, (void *)options) ? errno : 0;
    if (sigsetjmp(out_of_patience, false)) {
        is_seizing = false;
        return is_our_tracee(tid) ? 0 : ETIMEDOUT;
    }
    is_seizing = true;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = SEIZE_PATIENCE_US}, NULL);
    int error = ptrace(PTRACE_SEIZE, tid, NULL, (void *)options) ? errno : 0;
    is_seizing = false;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return error;
}

enum outcome stop_request(struct stop *stop, u64 spin, bool traces_others)
{
    int error = seize(stop->tid, 0, traces_others);
    if (error && error != ETIMEDOUT) /* even then we may have it, under its leader's id */
        return error == ESRCH ? OVER : REFUSED;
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

bool stop_seize(pid_t tid, bool traces_others)
{
    errno = seize(tid, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC, traces_others);
    return !errno;
}

/* The helper has no child but the launched command, so this can take nobody else's news. */
bool stop_next_trap(struct trap *trap)
{
    siginfo_t info = {0}, sent;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) || !info.si_pid)
        return false;
    int event = info.si_status >> 8, signal = info.si_status & 0xff;
    *trap = (struct trap){.tid = info.si_pid, .kind = TRAP_OTHER, .since = now()};
    if (info.si_code != CLD_TRAPPED) {
        trap->kind = TRAP_EXIT;
    } else if (event == PTRACE_EVENT_STOP) {
        trap->kind = signal == SIGTRAP ? TRAP_BIRTH : TRAP_JOB_CONTROL;
    } else if (event == PTRACE_EVENT_EXEC) {
        trap->kind = TRAP_EXEC;
        /* If the thread has taken its leader's id, the kernel refuses all requests until this news is taken. */
        waitid(P_PID, trap->tid, &info, WSTOPPED | WNOHANG | __WALL);
    } else if (!event) {
        /* A traced thread is woken even by a signal that it ignores. */
        resume_interrupted_call(trap->tid);
        /* A socket's own SIGURG has the code SI_KERNEL. */
        if (signal == SIGURG && !ptrace(PTRACE_GETSIGINFO, trap->tid, NULL, &sent) && sent.si_code == POLL_IN) {
            trap->kind = TRAP_OVERFLOW;
            trap->was_blocked = is_changing_signal_mask(trap->tid);
        } else {
            trap->signal = signal;
        }
    }
    return true;
}

void stop_continue(const struct trap *trap)
{
    ptrace(trap->kind == TRAP_JOB_CONTROL ? PTRACE_LISTEN : PTRACE_CONT, trap->tid, NULL, (void *)(long)trap->signal);
}

void stop_let_go(const struct trap *trap)
{
    ptrace(PTRACE_DETACH, trap->tid, NULL, (void *)(long)trap->signal);
}
