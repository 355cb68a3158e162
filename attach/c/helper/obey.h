/* Carries out the profiler's commands. attach/helper/wire.py says what each means. */
#pragma once

enum obeyed { GO_ON, QUIT, NOT_UNDERSTOOD };

/* Reads once from the pipe, and obeys each whole line. */
enum obeyed obey_commands(int pipe);
