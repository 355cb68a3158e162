/* Stops that were slow to arrive. Nothing waits for one: it is served when it comes. */
#pragma once
#include "helper/state/target.h"
#include "kernel/stop.h"

/* `thread` is NULL if its sample is not wanted, and it only has to be released. */
void pending_add(const struct stop *stop, struct thread *thread);
bool pending_exist(void);
bool pending_await_sample(void);
void pending_serve(void);
/* It will be released unsampled. */
void pending_abandon_thread(struct thread *thread);
/* The same for all of a target's threads, which are counted as drops. NULL stands for every target. */
void pending_abandon(const struct target *target);
