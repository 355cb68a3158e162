#include "launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "wire.h"

static pid_t child;

void launch(char **command)
{
    int report[2], error = 0;
    if (pipe2(report, O_CLOEXEC) || (child = fork()) < 0) {
        error = errno;
        child = 0;
    } else if (!child) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        execvp(command[0], command);
        error = errno;
        _exit(write(report[1], &error, sizeof error) < 0 ? 126 : 127);
    } else {
        close(report[1]);
        if (read(report[0], &error, sizeof error) < 0)
            error = errno;
        close(report[0]);
    }
    i32 launched[] = {child, error};
    wire_record(LAUNCHED, launched, sizeof launched, NULL);
}

bool launch_is_running(void)
{
    return child;
}

bool launch_is_command(pid_t pid)
{
    return pid == child;
}

void launch_signal(int signal)
{
    if (child)
        kill(child, signal);
}

void launch_reap(pid_t pid)
{
    /* Look first: a tracer is told of stops whether it asks or not, and must not take one here. */
    siginfo_t info = {0};
    if (waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) || !info.si_pid || info.si_code == CLD_TRAPPED)
        return;
    waitid(P_PID, pid, &info, WEXITED | WNOHANG | __WALL);
    if (pid == child) {
        i32 status = info.si_code == CLD_EXITED ? info.si_status : -info.si_status;
        wire_record(EXITED, &status, sizeof status, NULL);
        child = 0;
    }
}

void launch_poll(void)
{
    if (child)
        launch_reap(child);
}
