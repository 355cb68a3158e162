/* The system call in which a thread sleeps. The kernel shows it, with its arguments, without waking the thread. */
#pragma once
#include "os_thread.h"

struct call {
    long number;
    char name[16];
    enum tells tells; /* what the arguments mean: see attach/waits/calls.py */
    u64 arguments[6];
};

bool call_read(struct os_thread *thread, struct call *call); /* false if there is none, or we may not read it */
/* Gives the descriptors that a call to poll, select or epoll watches, and returns their count; -1 if that fails. */
int call_watched(struct os_thread *thread, const struct call *call, int descriptors[MAX_WATCHED]);
