/* A target's samples since they were last sent, with the time that they stand for. */
#pragma once
#include <stdbool.h>

/* Sends every target's, and starts the next. If `is_routine`, those with nothing to tell may wait. */
void batch_send_all(bool is_routine);
