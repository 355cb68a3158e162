/* A target's samples since they were last sent, with the time that they stand for. */
#pragma once
#include "target.h"

/* Starts one, and forgets which threads were parked. */
void batch_begin(struct target *target);
/* Sends every target's, and starts the next. If `is_routine`, those with nothing to tell may wait. */
void batch_send_all(bool is_routine);
