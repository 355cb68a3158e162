/* The stops that were requested and have not arrived yet. Only samples/pending.c changes this list. */
#pragma once
#include "kernel/stop.h"
#include "thread.h"

struct pending {
    struct stop stop;
    struct thread *thread;
};
extern struct buffer pendings; /* an array of struct pending */

bool pending_exist(void);
