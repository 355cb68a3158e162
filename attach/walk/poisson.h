/* Sampling as a Poisson process over a weight, such as bytes or events. */
#pragma once
#include "base.h"

/* The whole units of weight up to and with the next sampled one. `state` is the generator's. */
u64 poisson_gap(u64 *state, double mean);
/* How likely it is that something of this weight has a sampled unit in it. */
double poisson_chance(double weight, double mean);
