/* The probe's one lock. Unlike a plain mutex, it cannot hang the program: where waiting might, it is refused. */
#pragma once
#include "table.h"

void lock_adopt(void); /* makes the table this process's; until then the lock is refused */
int lock_owner(void); /* that process's PID, or 0 */
bool lock_take(void);
void lock_give(void);
bool lock_take_for_fork(void); /* both the parent and the child give it back */
