/* `_walk trial`, for `stillframe doctor`: one real stop and release, of a child that is started for it. */
#pragma once

/* The exit status. attach/process/diagnosis.py has the meanings. */
int trial_run(void);
