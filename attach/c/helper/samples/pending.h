/* Stops that were requested and have not arrived yet. Nothing blocks on one: it is served when it arrives. */
#pragma once
#include "helper/state/pending_list.h"
#include "helper/state/target.h"

/* `thread` is NULL if its sample is not wanted, and it only has to be released. */
void pending_add(const struct stop *stop, struct thread *thread);
bool pending_await_sample(void); /* whether any pending stop is still wanted for a sample */
void pending_serve(void);
void pending_abandon_thread(struct thread *thread); /* its stop will be released with no sample */
/* Does the same for all the target's threads, and counts their samples as dropped. NULL stands for every target. */
void pending_abandon(const struct target *target);
