#include "poisson.h"

#include <math.h>

u64 poisson_gap(u64 *state, double mean)
{
    *state += 0x9e3779b97f4a7c15;
    double uniform = ((mix(*state, mix(*state, 1)) >> 11) + 1) * 0x1p-53;
    return 1 + (u64)(-log(uniform) * mean);
}

double poisson_chance(double weight, double mean)
{
    return -expm1(-weight / mean);
}
