/* Decides whether a thread may be stopped. A setuid program that a traced thread executes runs without its privileges,
 * unless the tracer has CAP_SYS_PTRACE. Nothing shows that a thread is about to execute one, so without that capability
 * we never trace a descendant that could. */
#pragma once
#include "os_thread.h"

bool privileges_allow_stop(struct os_thread *thread);
