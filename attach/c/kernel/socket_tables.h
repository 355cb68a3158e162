/* Reads the kernel's tables of sockets. Neither way of doing so touches a socket, or needs a privilege. */
#pragma once
#include "os_process.h"

struct internet_socket {
    u64 inode; /* 0 if no process has it, as before it is accepted */
    bool is_listening;
    uint16_t port, peer_port;
    u8 address_size;
    _Alignas(u32) u8 peer_address[16];
};

struct local_socket {
    u64 peer; /* its inode, or 0 */
    bool is_listening, is_stream;
    char path[112]; /* an abstract name begins with @ */
};

typedef void socket_visitor(void *context, const struct internet_socket *row);

/* Visits the sockets of one protocol in the process's network namespace, with the listeners first. */
void socket_tables_list(const struct os_process *process, int protocol, bool is_ipv6, socket_visitor *visit,
                        void *context);
/* Finds a Unix socket. /proc does not show their peers, so this works only in our own network namespace. */
bool socket_tables_find_local(u64 inode, struct local_socket *found);
