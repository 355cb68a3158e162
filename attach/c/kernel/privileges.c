#include "privileges.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NO_NEW_PRIVILEGES "\nNoNewPrivs:"

static bool is_privileged(void) {
    static enum { UNKNOWN, NO, YES } answer;
    if (answer == UNKNOWN) {
        struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
        syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets);
        answer = sets->effective & 1u << CAP_SYS_PTRACE ? YES : NO;
    }
    return answer == YES;
}

/* A thread with no_new_privs has nothing to lose. gVisor hides that flag, but sets it for all processes or none. */
bool privileges_allow_stop(struct os_thread *thread) {
    if (!thread->process->is_descendant || is_privileged())
        return true;
    const char *status = thread_read_file(thread, STATUS);
    if (status && strstr(status, NO_NEW_PRIVILEGES))
        return procfs_number(status, NO_NEW_PRIVILEGES);
    return status && !thread->process->has_switches && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
}
