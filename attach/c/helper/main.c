/* The *helper*, which does the sampling: `_walk COMMANDS_FD RECORDS_FD [ADOPTS_ORPHANS COMMAND...]`.
 *
 * The *profiler* is the Python process that starts it. The terminal's signals do not reach the helper, and it ends when
 * the profiler does. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "family.h"
#include "helper/python/interpreters.h"
#include "helper/python/reading.h"
#include "helper/state/outbox.h"
#include "kernel/affinity.h"
#include "kernel/launch.h"
#include "kernel/stop.h"
#include "kernel/trial.h"
#include "kernel/wake.h"
#include "loop.h"
#include "recording.h"

static void set_up_process(void) {
    setsid();
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDIN_FILENO); /* our copies must not keep the launched command's pipes open */
    dup2(null, STDOUT_FILENO);
    if (null > STDOUT_FILENO)
        close(null);

    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    stop_prepare();

    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    /* Timer slack would align our wakes with the target's, and a long time slice would delay them until it sleeps.
     * Either would bias the samples. Neither setting needs privilege. */
    prctl(PR_SET_TIMERSLACK, 1);
    struct {
        u32 size, policy;
        u64 flags;
        i32 nice;
        u32 priority;
        u64 slice, deadline, period;
    } attributes = {.size = sizeof attributes, .nice = getpriority(PRIO_PROCESS, 0), .slice = 100 * MICROSECOND};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void report_exit(int returncode) {
    OUTBOX_MESSAGE(RECORD_EXITED, (struct exited){returncode});
}

int main(int count, char **arguments) {
    if (count == 2)
        return trial_run();
    if (count < 3) /* only wait, so that signals to the group stay pending here: see sampler/cli/steps/launching.py */
        return read(STDIN_FILENO, &(char){0}, 1) != 0;
    pid_t profiler = getppid();
    int commands = atoi(arguments[1]), records = atoi(arguments[2]);
    fcntl(commands, F_SETFD, FD_CLOEXEC);
    fcntl(records, F_SETFD, FD_CLOEXEC);
    fcntl(records, F_SETFL, O_NONBLOCK);
    walker->on_new_code = outbox_code;
    runtime_prepare();
    affinity_prepare();
    wake_prepare();
    recording.children = launch_prepare(family_note_exit, report_exit);
    if ((recording.counts_from_birth = count > 4)) {
        struct launched command = launch(arguments + 4, atoi(arguments[3]));
        OUTBOX_MESSAGE(RECORD_LAUNCHED, command);
        if (command.pid)
            family_watch(command.pid, false);
    }
    set_up_process();
    return loop_run(commands, records, profiler);
}
