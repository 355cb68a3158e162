/* What a target's descriptor refers to. We never open it or take a copy, which would delay its close. */
#pragma once
#include "os_process.h"

struct descriptor {
    int number;
    enum wait_kind kind; /* a socket, a listener, a pipe or a file; WAIT_UNKNOWN if it could not be read */
    bool only_wakes; /* it is an eventfd, a timerfd, one of a pair of sockets, or the like */
    bool may_only_wake; /* it is a socket, and could be one of a pair */
    u64 inode; /* of a socket */
    char name[MAX_LABEL + 1]; /* a path, or a socket's peer; empty if there is none, or it is not known */
};

/* This is quick, and leaves a socket's peer to sockets.h. */
void descriptor_identify(const struct os_process *process, int number, struct descriptor *found);
