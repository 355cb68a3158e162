#include "stop.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch.h"
#include "procfs.h"

/* The kernel's internal error codes for an interrupted system call that it will restart. */
#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

#define SEIZE_PATIENCE_US 10000
#define MAX_RELEASES 3
#define PROBE_AFTER MILLISECOND
#define STUCK_AFTER (20 * MILLISECOND)

#if defined(__x86_64__)
#define REGISTER(name) ((void *)offsetof(struct user, regs.name))

/* A few calls (epoll_wait, socket calls with a timeout) fail with EINTR when a stop interrupts them. ERESTARTNOHAND
 * restarts them, unless a signal handler runs and EINTR is due anyway. Returns whether any call was interrupted. */
static bool resume_interrupted_call(pid_t tid) {
    long result = ptrace(PTRACE_PEEKUSER, tid, REGISTER(rax), NULL);
    if (result != -EINTR && (result > -ERESTARTSYS || result < -ERESTART_RESTARTBLOCK))
        return false;
    long call = ptrace(PTRACE_PEEKUSER, tid, REGISTER(orig_rax), NULL);
    if (call >= 0 && result == -EINTR && call != SYS_close) /* close must not be repeated: it has closed the file */
        ptrace(PTRACE_POKEUSER, tid, REGISTER(rax), (void *)-ERESTARTNOHAND);
    return call >= 0;
}

static bool is_changing_signal_mask(pid_t tid) {
    return ptrace(PTRACE_PEEKUSER, tid, REGISTER(orig_rax), NULL) == SYS_rt_sigprocmask;
}
#else
#define is_changing_signal_mask(tid) false

static bool resume_interrupted_call(pid_t tid) {
    (void)tid;
    return false;
}
#endif

/* When a tracer exits, the kernel resumes every thread that it traces. */
static _Noreturn void exit_to_release_all(void) {
    _exit(EXIT_CANNOT_RELEASE);
}

/* Returns false if ptrace fails with ESRCH. Any other failure could leave the thread stopped, so the helper exits. */
static bool request(int what, pid_t tid, long data) {
    bool is_done = !ptrace(what, tid, NULL, (void *)data);
    if (!is_done && errno != ESRCH)
        exit_to_release_all();
    return is_done;
}

static bool read_stat(pid_t leader, pid_t tid, struct proc_stat *stat) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", leader, tid);
    return procfs_stat(AT_FDCWD, path, stat);
}

/* Returns false if we do not trace the thread. An interrupt makes the kernel cut off the core file that the thread is
 * writing, so then it gets none. We look after seizing it, when it cannot take a signal without stopping for us. */
static bool interrupt(pid_t leader, pid_t tid, struct os_thread *known) {
    struct proc_stat stat;
    bool is_read = known ? procfs_parse_stat(thread_read_file(known, STAT), &stat) : read_stat(leader, tid, &stat);
    return (is_read && stat.may_dump_core) || request(PTRACE_INTERRUPT, tid, 0);
}

static enum outcome arrived(struct stop *stop, bool is_ptrace_event, int signal) {
    stop->signal = is_ptrace_event || signal >= NSIG ? 0 : signal;
    /* If job control stopped the thread, we did not cause the EINTR, and must leave it. */
    stop->in_sleep = (is_ptrace_event && signal != SIGTRAP) || resume_interrupted_call(stop->tid);
    return STOPPED;
}

/* The last resort, which trusts neither ptrace nor waitid: a thread that /proc shows in a tracer's stop at two checks,
 * STUCK_AFTER apart, is detached with no signal. */
static bool is_stuck(struct stop *stop, u64 time) {
    if (time < stop->checked_at + STUCK_AFTER)
        return false;
    struct proc_stat stat;
    bool was_stopped = stop->seemed_stopped;
    stop->seemed_stopped = read_stat(stop->leader, stop->tid, &stat) && stat.state == 't';
    stop->checked_at = time;
    return was_stopped && stop->seemed_stopped;
}

enum outcome stop_poll(struct stop *stop) {
    /* Without WNOWAIT the kernel forgets the thread's signal, which would be lost if we then died. */
    siginfo_t info = {0}, current;
    u64 time = now();
    bool is_refused = waitid(P_PID, stop->tid, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL);
    int signal = info.si_status & 0xff, ptrace_event = info.si_status >> 8;
    if (info.si_code == CLD_TRAPPED && signal && signal < NSIG && (!ptrace_event || ptrace_event == PTRACE_EVENT_STOP))
        return arrived(stop, ptrace_event, signal);
    /* gVisor reports a stop as a death, or with a signal that does not exist, but PTRACE_GETSIGINFO is right. */
    if ((is_refused || info.si_pid) && !ptrace(PTRACE_GETSIGINFO, stop->tid, NULL, &current))
        return arrived(stop, current.si_code >> 8 == PTRACE_EVENT_STOP, current.si_signo);
    if (is_stuck(stop, time)) {
        if (!request(PTRACE_DETACH, stop->tid, 0))
            exit_to_release_all();
        return OVER;
    }
    stop->since = time;
    if (info.si_pid && info.si_code != CLD_STOPPED)
        launch_reap(stop->tid); /* its real parent is told of the exit only after the tracer has reaped it */
    /* waitid accepts the launched command as our child even if an exec in another thread has ended our tracing. */
    bool is_doubtful = launch_is_command(stop->tid) && time > stop->asked_at + PROBE_AFTER;
    if ((!is_refused && !info.si_pid && !is_doubtful) || interrupt(stop->leader, stop->tid, NULL))
        return PENDING;
    /* A thread that calls exec takes over its leader's id, and stops under that. */
    if (!is_refused || stop->tid == stop->leader || !interrupt(stop->leader, stop->leader, NULL))
        return OVER;
    stop->tid = stop->leader;
    return PENDING;
}

static sigjmp_buf out_of_patience;
static volatile sig_atomic_t is_seizing;

static void give_up_seizing(int signal) {
    if (is_seizing)
        siglongjmp(out_of_patience, signal);
}

void stop_prepare(void) {
    struct sigaction action = {.sa_handler = give_up_seizing, .sa_flags = SA_NODEFER | SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    sigaddset(&action.sa_mask, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

/* With __WCLONE, waitid ignores a child that we do not trace, such as the launched command. */
static bool is_our_tracee(pid_t tid) {
    return !waitid(P_PID, tid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WCLONE);
}

/* Returns 0 or an errno. PTRACE_SEIZE waits for an exec to end, and an exec waits for us to reap the traced threads
 * that it has killed. So while we trace others, an alarm breaks the deadlock. Its handler must jump out, or the kernel
 * would restart the call. */
static int seize(pid_t tid, long options, bool traces_others) {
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

enum outcome stop_request(struct stop *stop, struct os_thread *known, u64 spin, bool traces_others) {
    int error = seize(stop->tid, 0, traces_others);
    if (error && error != ETIMEDOUT) /* after a timeout we may still have seized it, under its leader's id */
        return error == ESRCH ? OVER : REFUSED;
    stop->asked_at = stop->since = stop->checked_at = now();
    interrupt(stop->leader, stop->tid, known);
    enum outcome outcome;
    do
        outcome = stop_poll(stop);
    while (outcome == PENDING && stop->since < stop->asked_at + spin);
    return outcome;
}

enum outcome stop_release(struct stop *stop) {
    if (request(PTRACE_DETACH, stop->tid, stop->signal))
        return OVER;
    if (++stop->failed_releases == MAX_RELEASES) /* a killed thread would not be found stopped again */
        exit_to_release_all();
    return PENDING;
}

bool stop_read_registers(pid_t tid, void *into, size_t size) {
    struct iovec room = {into, size};
    return !ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &room) && room.iov_len == size;
}

bool stop_seize(pid_t tid, bool traces_others) {
    errno = seize(tid, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC, traces_others);
    return !errno;
}

/* The helper has no children but the launched command and its orphans, so P_ALL cannot take another waiter's status. */
bool stop_next_trap(struct trap *trap) {
    siginfo_t info = {0}, sent;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) || !info.si_pid)
        return false;
    int ptrace_event = info.si_status >> 8, signal = info.si_status & 0xff;
    *trap = (struct trap){.tid = info.si_pid, .kind = TRAP_OTHER, .since = now()};
    if (info.si_code != CLD_TRAPPED) {
        trap->kind = TRAP_EXIT;
    } else if (ptrace_event == PTRACE_EVENT_STOP) {
        trap->kind = signal == SIGTRAP ? TRAP_BIRTH : TRAP_JOB_CONTROL;
    } else if (ptrace_event == PTRACE_EVENT_EXEC) {
        trap->kind = TRAP_EXEC;
        /* If the thread has taken its leader's id, the kernel refuses all requests until this status is consumed. */
        waitid(P_PID, trap->tid, &info, WSTOPPED | WNOHANG | __WALL);
    } else if (!ptrace_event) {
        /* A traced thread is woken even by a signal that it ignores, which must not make a call fail. */
        resume_interrupted_call(trap->tid);
        /* A counter's SIGURG has the code POLL_IN. A socket's, which belongs to the target, has SI_KERNEL. */
        if (signal == SIGURG && !ptrace(PTRACE_GETSIGINFO, trap->tid, NULL, &sent) && sent.si_code == POLL_IN) {
            trap->kind = TRAP_OVERFLOW;
            trap->was_blocked = is_changing_signal_mask(trap->tid);
        } else {
            trap->signal = signal;
        }
    }
    return true;
}

void stop_continue(const struct trap *trap) {
    request(trap->kind == TRAP_JOB_CONTROL ? PTRACE_LISTEN : PTRACE_CONT, trap->tid, trap->signal);
}

void stop_let_go(const struct trap *trap) {
    request(PTRACE_DETACH, trap->tid, trap->signal);
}
