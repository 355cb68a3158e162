/* Says what a sleeping thread or a suspended task waits for. While the thread sleeps, all that could change is
 * *captured*. A socket's peer is looked up afterwards. One capture exists at a time, and belongs to the last reading.
 */
#pragma once
#include "helper/state/target.h"
#include "kernel/calls.h"

/* Both need the walker as the reading has left it. The caller checks afterwards that the thread has stayed asleep. */
void waits_capture_sleeper(struct thread *thread, const struct call *call);
void waits_capture_task(const struct target *target, u64 task);
void waits_discard(void);

/* Returns the number of the captured wait's run, or of a run that says no more than the state. */
u32 waits_number(const struct target *target, enum state state);
bool waits_lack_a_peer(void); /* whether the last run does so only because there was no time for a search */
struct awaited_lock waits_lock(void); /* the captured lock, if its owner can be found */
