/* `_walk trial`, for `stillframe doctor`: one real stop and release, of a child that is started for it. */
#pragma once

/* Returns the exit status. attach/process/diagnosis.py says what each value means. */
int trial_run(void);
