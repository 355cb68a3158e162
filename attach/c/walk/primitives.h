/* Says what a thread or task waits for, if it is inside one of the standard library's *primitives*: a condition, an
 * event, a semaphore, a queue or a thread. What matters is then the outermost of them, which the program
 * knows by a name, and not the lock deep inside it. */
#pragma once
#include "objects.h"

struct primitive {
    enum wait_kind kind; /* WAIT_LOCK, WAIT_THREAD or WAIT_UNKNOWN */
    u64 joined; /* the pthread_t of a thread that is joined, or 0 */
};

void primitives_prepare(struct walker *w); /* call it before any code is read */
/* Some waits for a child sleep between looks at it, or poll a pipe that it has. Returns its PID, or 0 in any other
 * place. */
u32 primitive_polled_child(struct walker *w);
bool primitive_is_entered(struct walker *w); /* whether the innermost place is in one */
/* Works on the walker's places. `lock` is what the innermost is known to wait for, or 0. Appends the name of the
 * primitive, the lock or the joined thread, if it finds one. */
struct primitive primitive_describe(struct walker *w, u64 lock, struct buffer *name);
