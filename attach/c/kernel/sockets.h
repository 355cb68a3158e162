/* Finds who is at the other end of a target's socket, in the kernel's tables of sockets.
 *
 * The peer of a connection that the target has accepted is `client`, so that users' addresses are never recorded. */
#pragma once
#include "descriptors.h"

/* Completes what descriptor_identify has found. A *search* reads a whole table, which takes 0.3 ms through sock_diag,
 * and 2 ms through /proc for a target in another network namespace. Returns false if it needs one, and may not. */
bool socket_find_peer(const struct os_process *process, struct descriptor *socket, bool may_search);
