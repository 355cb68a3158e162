/* Settled code is not read while a thread is held, but in an audit before each batch is sent.
 *
 * From 3.13 an interpreter counts the code objects that it makes or frees, and none of this is needed. Before that,
 * reading each frame's code is most of what a sample costs. But the functions of an imported module are seldom freed,
 * and hardly ever without a change to sys.modules. So code is settled if it is part of a module's file, that module is
 * in sys.modules and its import has ended, and it has been found the same for a while. A reading takes a frame to run
 * that code if the frame has the code's address and the module's globals, and sys.modules has not changed.
 *
 * The innermost frame's code is read all the same. So self time never rests on this, and code that comes and goes
 * between two audits is noticed. After any surprise nothing is settled in that process for a long time. */
#pragma once
#include "helper/state/target.h"

/* Settles the code that is due, and drops the samples that have leaned on code which is no longer there. */
void settled_audit(struct target *target);
