/* Adds native frames to a reading. While the thread is still, only its registers and its C stack are *captured*. They
 * are unwound after its release. One capture exists at a time, and belongs to the last reading. */
#pragma once
#include "helper/state/target.h"

void native_capture_stopped(struct thread *thread); /* it is in a ptrace stop */
void native_capture_sleeper(struct thread *thread); /* it is asleep, and stays so. Its caller checks that afterwards. */
void native_discard(void);
/* Returns the number of the last reading's stack, with the captured frames woven in, or else with a gap for them. */
u32 native_number_stack(struct thread *thread);

/* Whether to stop a thread that can run, for its registers. If not, its sample has only Python frames. */
bool native_may_stop(struct thread *thread);

/* Whether a new image has been queued since the last call. The profiler should open it while its process lives. */
bool native_has_news(void);
void native_forget_images(void); /* call it when the outbox is reset */
