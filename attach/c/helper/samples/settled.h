/* *Settled* code is not read during a hold. An *audit* checks it instead, before each batch is sent.
 *
 * From 3.13 an interpreter counts the code objects that it makes or frees, and none of this is needed. Before that,
 * reading each frame's code is most of a sample's cost. But an imported module's functions are seldom freed, and hardly
 * ever without a change to sys.modules. So code is settled if it comes from a module's file, that module is in
 * sys.modules and fully imported, and the code has been found unchanged for a while. A reading assumes that a frame
 * runs that code if it has the code's address and the module's globals, and sys.modules has not changed.
 *
 * The innermost frame's code is always read. So self time never depends on this, and code that comes and goes between
 * two audits is noticed. After a failed audit, nothing in that process is settled for a minute or more. */
#pragma once
#include "helper/state/target.h"

/* Settles the code that is due, and drops the samples that relied on code that is no longer there. */
void settled_audit(struct target *target);
