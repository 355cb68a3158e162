#include "sockets.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "socket_tables.h"

#define MAX_KNOWN 65536
#define USUAL_FIRST_PORT 32768
#define CLIENT "client"

/* An inode's number is not given to another socket, and a stream keeps its peer, so the answers stay true. */
struct known {
    enum { NO_PEER, PAIRED, LISTENING, ACCEPTED, TO_ADDRESS, TO_PATH } role : 8;
    u8 size; /* of the address or the path, which follows */
    uint16_t port;
};
static struct table positions; /* maps an inode to its position in `answers`, plus one */
static struct buffer answers;

static void remember(u64 inode, struct known known, const void *address) {
    u32 *position = table_entry(&positions, inode, 0);
    if (*position)
        return;
    *position = answers.size + 1;
    buffer_append(&answers, &known, sizeof known);
    buffer_append(&answers, address, known.size);
}

static void format_address(char *text, const u8 *address, u8 size, uint16_t port) {
    char host[INET6_ADDRSTRLEN];
    bool is_ipv6 = size == 16 && !IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)address);
    inet_ntop(is_ipv6 ? AF_INET6 : AF_INET, is_ipv6 ? address : address + size - 4, host, sizeof host);
    sprintf(text, is_ipv6 ? "[%s]:%u" : "%s:%u", host, port);
}

static bool recall(struct descriptor *socket) {
    const u32 *position = table_find(&positions, socket->inode, 0);
    if (!position)
        return false;
    struct known known;
    _Alignas(struct in6_addr) u8 address[UINT8_MAX + 1] = {0};
    memcpy(&known, answers.data + *position - 1, sizeof known);
    memcpy(address, answers.data + *position - 1 + sizeof known, known.size);
    socket->kind = known.role == LISTENING ? WAIT_LISTENER : WAIT_SOCKET;
    socket->only_wakes = known.role == PAIRED;
    socket->may_only_wake = false;
    if (known.role == TO_ADDRESS)
        format_address(socket->name, address, known.size, known.port);
    else
        strcpy(socket->name, known.role == ACCEPTED ? CLIENT : (char *)address);
    return true;
}

/* The kernel gives an outgoing connection a port from this one up. */
static u32 first_outgoing_port(void) {
    static u32 port;
    FILE *file = port ? NULL : fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
    if (!port && (!file || fscanf(file, "%u", &port) != 1))
        port = USUAL_FIRST_PORT;
    if (file)
        fclose(file);
    return port;
}

/* Sets of ports: those with a listener in this search, and in any search so far. */
static u8 listened_on[(UINT16_MAX + 1) / 8], ever_listened_on[sizeof listened_on];

static bool has_port(const u8 *set, uint16_t port) {
    return set[port / 8] >> port % 8 & 1;
}

/* Tells a server's socket by its own port, for when its listener has been closed. A port is a server's if it is low, or
 * has had a listener. Of the others, `connect` takes every second one first, and `bind` those between. */
static bool looks_outgoing(const struct internet_socket *row) {
    u32 first = first_outgoing_port();
    if (has_port(ever_listened_on, row->port))
        return false;
    if (row->port < first)
        return row->port >= row->peer_port;
    return row->peer_port < first || (row->port - first) % 2 == 0 || has_port(listened_on, row->peer_port);
}

/* Listeners are listed first. */
static void note_stream(void *unused, const struct internet_socket *row) {
    (void)unused;
    listened_on[row->port / 8] |= row->is_listening << row->port % 8;
    ever_listened_on[row->port / 8] |= listened_on[row->port / 8];
    struct known known = {TO_ADDRESS, row->address_size, row->peer_port};
    if (has_port(listened_on, row->port))
        known = (struct known){.role = row->is_listening ? LISTENING : ACCEPTED};
    else if (!looks_outgoing(row))
        known = (struct known){.role = NO_PEER};
    if (row->inode)
        remember(row->inode, known, row->peer_address);
}

/* A datagram socket can change its peer, so nothing is remembered. One with a low port of its own is a server's. */
static void note_datagrams(void *context, const struct internet_socket *row) {
    struct descriptor *socket = context;
    if (row->inode == socket->inode && row->peer_port && row->port >= MIN(first_outgoing_port(), row->peer_port))
        format_address(socket->name, row->peer_address, row->address_size, row->peer_port);
}

/* An accepted socket has its listener's path, and the socket that connected to it has none. */
static void search_local(u64 inode) {
    struct local_socket own, peer = {0};
    if (!socket_tables_find_local(inode, &own) ||
        (!own.is_listening && !*own.path && !socket_tables_find_local(own.peer, &peer)))
        return;
    struct known known = {.role = *peer.path ? TO_PATH : PAIRED, .size = strlen(peer.path)};
    if (own.is_listening || *own.path)
        known.role = own.is_listening ? LISTENING : own.is_stream ? ACCEPTED : NO_PEER;
    remember(inode, known, peer.path);
}

bool socket_find_peer(const struct os_process *process, struct descriptor *socket, bool may_search) {
    if (socket->kind != WAIT_SOCKET || recall(socket))
        return true;
    if (!may_search)
        return false;
    if (positions.count > MAX_KNOWN) {
        table_clear(&positions);
        answers.size = 0;
    }
    char link[64], protocol[32] = "";
    snprintf(link, sizeof link, "/proc/%d/fd/%d", process->reader, socket->number);
    getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1);
    socket->may_only_wake = !*protocol || !strncmp(protocol, "UNIX", 4);
    bool is_ipv6 = strstr(protocol, "v6");
    memset(listened_on, 0, sizeof listened_on);
    if (!strncmp(protocol, "TCP", 3))
        socket_tables_list(process, IPPROTO_TCP, is_ipv6, note_stream, NULL);
    else if (!strncmp(protocol, "UDP", 3))
        socket_tables_list(process, IPPROTO_UDP, is_ipv6, note_datagrams, socket);
    else if (!strncmp(protocol, "UNIX", 4))
        search_local(socket->inode);
    recall(socket);
    return true;
}
