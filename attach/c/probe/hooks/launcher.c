#include "launcher.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "probe/thread.h"

#define VARIABLE "STILLFRAME_PROBE" /* it is `SOCKET TOKEN INTERVAL DEPTH CAPACITY INHERIT NATIVE` */
#define LAUNCHER_PATIENCE 10000 /* milliseconds */

struct launch launch;
EXPORTED struct header *stillframe_heap;

bool launcher_hand_over(int table, bool is_fork) {
    struct sockaddr_un address = {AF_UNIX, {0}};
    size_t length = strlen(launch.socket);
    memcpy(address.sun_path + 1, launch.socket, length);
    union {
        struct cmsghdr head;
        char space[CMSG_SPACE(sizeof table)];
    } control = {.head = {.cmsg_len = CMSG_LEN(sizeof table), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.head), &table, sizeof table);
    char text[sizeof launch.token + 32];
    struct iovec words = {text, snprintf(text, sizeof text, "%s %d%s", launch.token, getpid(), is_fork ? " fork" : "")};
    struct msghdr message = {
        .msg_iov = &words, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool is_sent = !connect(link, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) &&
                   sendmsg(link, &message, MSG_NOSIGNAL) > 0;
    while (is_sent && !is_fork && poll(&(struct pollfd){link, POLLIN, 0}, 1, LAUNCHER_PATIENCE) < 0 && errno == EINTR)
        ;
    close(link);
    return is_sent;
}

/* The launcher put our path first in LD_PRELOAD, with a colon if that was set. A wrapper may have added more. */
static void restore_variables(void) {
    Dl_info us;
    char *preload = strdup(getenv("LD_PRELOAD") ?: "");
    char *ours = preload && dladdr(&launch, &us) ? strstr(preload, us.dli_fname) : NULL;
    if (ours) {
        char *rest = ours + strlen(us.dli_fname);
        bool was_set = *rest || ours > preload;
        rest += *rest != 0;
        memmove(ours - (!*rest && ours > preload), rest, strlen(rest) + 1);
        was_set ? setenv("LD_PRELOAD", preload, 1) : unsetenv("LD_PRELOAD");
    }
    free(preload);
    unsetenv(VARIABLE);
}

void launcher_read_variables(void) {
    char *words = strdup(getenv(VARIABLE) ?: ""), *rest = words;
    u64 *numbers[] = {&launch.interval, &launch.depth, &launch.capacity, &launch.inherit, &launch.native};
    snprintf(launch.socket, sizeof launch.socket, "%s", strsep(&rest, " ") ?: "");
    snprintf(launch.token, sizeof launch.token, "%s", strsep(&rest, " ") ?: "");
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        *numbers[i] = strtoul(strsep(&rest, " ") ?: "", NULL, 10);
    free(words);
    if (!launch.inherit)
        restore_variables();
}
