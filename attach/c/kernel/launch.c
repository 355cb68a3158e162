#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t child;
static int orphans = -1;
static bool adopts_orphans;
static void (*inherited_action)(int);
static struct {
    void (*before_reaping)(pid_t), (*on_exit)(int);
} listeners;

int launch_prepare(void (*before_reaping)(pid_t pid), void (*on_exit)(int returncode)) {
    listeners = (typeof(listeners)){before_reaping, on_exit};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    inherited_action = signal(SIGCHLD, SIG_DFL);
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

struct launched launch(char **command, bool adopts) {
    int report[2], error = 0;
    adopts_orphans = adopts && !prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (adopts_orphans)
        orphans = open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC);
    if (pipe2(report, O_CLOEXEC) || (child = fork()) < 0) {
        error = errno;
        child = 0;
    } else if (!child) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        signal(SIGCHLD, inherited_action);
        execvp(command[0], command);
        error = errno;
        _exit(write(report[1], &error, sizeof error) < 0 ? 126 : 127);
    } else {
        close(report[1]);
        if (read(report[0], &error, sizeof error) < 0)
            error = errno;
        close(report[0]);
    }
    return (struct launched){child, error};
}

const char *launch_list_orphans(void) {
    static char text[4096];
    ssize_t size = orphans < 0 ? 0 : pread(orphans, text, sizeof text - 1, 0);
    text[MAX(size, 0)] = 0;
    return size > 0 ? text : NULL;
}

bool launch_has_children(void) {
    return child || adopts_orphans;
}

bool launch_is_running(void) {
    return child;
}

bool launch_is_command(pid_t pid) {
    return pid == child;
}

void launch_signal(int signal) {
    if (child)
        kill(child, signal);
}

bool launch_reap(pid_t pid) {
    /* Peek first: waitid reports a tracee's stops even without WSTOPPED, and a stop must not be consumed here. */
    siginfo_t info = {0};
    if (waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) || !info.si_pid ||
        info.si_code == CLD_TRAPPED || !ptrace(PTRACE_GETSIGINFO, pid, NULL, &(siginfo_t){0}))
        return false;
    listeners.before_reaping(pid);
    waitid(P_PID, pid, &info, WEXITED | WNOHANG | __WALL);
    if (pid == child) {
        listeners.on_exit(info.si_code == CLD_EXITED ? info.si_status : -info.si_status);
        child = 0;
    }
    return true;
}

void launch_poll(void) {
    if (child)
        launch_reap(child);
    for (siginfo_t info = {0}; adopts_orphans && !waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) && info.si_pid;
         info.si_pid = 0)
        if (!launch_reap(info.si_pid))
            break;
}
