#include "socket_tables.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATES_WITH_INODE (~(1u << TCP_TIME_WAIT | 1u << TCP_SYN_RECV) & 0xfff)

typedef void answer_visitor(void *context, const struct nlmsghdr *answer);

/* Sends one request to sock_diag, and visits each answer. The kernel answers in our own calls, so none can block. */
static bool ask(const void *request, size_t size, bool is_listing, answer_visitor *visit, void *context) {
    static int link = -1;
    static _Alignas(struct nlmsghdr) char answers[32 << 10];
    if (link < 0)
        link = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    struct nlmsghdr head = {NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | (is_listing ? NLM_F_DUMP : 0), 0,
                            0};
    if (writev(link, (struct iovec[]){{&head, sizeof head}, {(void *)request, size}}, 2) < 0)
        return false;
    for (ssize_t left; (left = recv(link, answers, sizeof answers, 0)) > 0;)
        for (struct nlmsghdr *answer = (struct nlmsghdr *)answers; NLMSG_OK(answer, (size_t)MAX(left, 0));
             answer = NLMSG_NEXT(answer, left)) {
            if (answer->nlmsg_type != SOCK_DIAG_BY_FAMILY) /* the end of a listing, or an error; each has a status */
                return *(int *)NLMSG_DATA(answer) >= 0;
            visit(context, answer);
        }
    return !is_listing;
}

struct listing {
    socket_visitor *visit;
    void *context;
};

static void visit_internet(void *context, const struct nlmsghdr *answer) {
    const struct listing *listing = context;
    const struct inet_diag_msg *given = NLMSG_DATA(answer);
    struct internet_socket row = {.inode = given->idiag_inode,
                                  .is_listening = given->idiag_state == TCP_LISTEN,
                                  .port = ntohs(given->id.idiag_sport),
                                  .peer_port = ntohs(given->id.idiag_dport),
                                  .address_size = given->idiag_family == AF_INET ? 4 : 16};
    memcpy(row.peer_address, given->id.idiag_dst, sizeof row.peer_address);
    listing->visit(listing->context, &row);
}

static bool shares_our_network(const struct os_process *process) {
    char path[32];
    struct stat ours, theirs;
    snprintf(path, sizeof path, "%d/ns/net", process->reader);
    return !stat("/proc/self/ns/net", &ours) && !fstatat(process->directory, path, &theirs, 0) &&
           ours.st_ino == theirs.st_ino;
}

/* /proc writes an address as words of eight hex digits, each in this machine's byte order. */
static void list_from_procfs(const struct os_process *process, int protocol, bool is_ipv6, struct listing listing) {
    char path[48], line[256], peer[33];
    snprintf(path, sizeof path, "%d/net/%s%s", process->reader, protocol == IPPROTO_TCP ? "tcp" : "udp",
             is_ipv6 ? "6" : "");
    int descriptor = openat(process->directory, path, O_RDONLY | O_CLOEXEC);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    while (file && fgets(line, sizeof line, file)) {
        struct internet_socket row = {.address_size = is_ipv6 ? 16 : 4};
        unsigned state, inode;
        if (sscanf(line, "%*s %*[^:]:%hx %32[^:]:%hx %x %*s %*s %*s %*s %*s %u", &row.port, peer, &row.peer_port,
                   &state, &inode) != 5)
            continue;
        for (size_t word = 0; word < strlen(peer) / 8; word++)
            sscanf(peer + 8 * word, "%8x", (unsigned *)row.peer_address + word);
        row.is_listening = state == TCP_LISTEN;
        row.inode = inode;
        listing.visit(listing.context, &row);
    }
    if (file)
        fclose(file);
}

void socket_tables_list(const struct os_process *process, int protocol, bool is_ipv6, socket_visitor *visit,
                        void *context) {
    struct listing listing = {visit, context};
    struct inet_diag_req_v2 request = {
        .sdiag_family = is_ipv6 ? AF_INET6 : AF_INET, .sdiag_protocol = protocol, .idiag_states = STATES_WITH_INODE};
    if (!shares_our_network(process) || !ask(&request, sizeof request, true, visit_internet, &listing))
        list_from_procfs(process, protocol, is_ipv6, listing);
}

static void visit_local(void *context, const struct nlmsghdr *answer) {
    struct local_socket *found = context;
    const struct unix_diag_msg *given = NLMSG_DATA(answer);
    found->is_listening = given->udiag_state == TCP_LISTEN;
    found->is_stream = given->udiag_type != SOCK_DGRAM;
    int left = answer->nlmsg_len - NLMSG_LENGTH(sizeof *given);
    for (struct rtattr *field = (struct rtattr *)(given + 1); RTA_OK(field, left); field = RTA_NEXT(field, left))
        if (field->rta_type == UNIX_DIAG_PEER) {
            found->peer = *(u32 *)RTA_DATA(field);
        } else if (field->rta_type == UNIX_DIAG_NAME) {
            memcpy(found->path, RTA_DATA(field), MIN(RTA_PAYLOAD(field), sizeof found->path - 1));
            *found->path = *found->path ?: '@';
        }
}

bool socket_tables_find_local(u64 inode, struct local_socket *found) {
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_ino = inode,
                                    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
                                    .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    *found = (struct local_socket){0};
    return inode && ask(&request, sizeof request, false, visit_local, found);
}
