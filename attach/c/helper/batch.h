/* A *batch* is a target's samples since the last were sent, with the time that they stand for. */
#pragma once
#include <stdbool.h>

/* Queues every target's batch, and starts the next. If `is_routine`, idle targets may be left for a later call. */
void batch_send_all(bool is_routine);
