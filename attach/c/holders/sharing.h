/* The chance that a sample finds an object which has several references.
 *
 * If other sampled units refer to it too, it is found more often than its unit is, and so must stand for fewer objects.
 * Its reference count gives that chance, but only if the references are of that sort. They may as well come from its
 * own unit, or from C. So one search observes, for each GROUP of like references, how many lead to an object that
 * another unit also leads to. The next search uses the reference counts where they agree with that, and else what was
 * observed. An object that something outside any sample refers to is sure to be found. If many are, their path is
 * CONTESTED: a longer path would get those that the sample left out, so that path is better not sampled at all. */
#pragma once
#include "walk/base.h"

struct sharing {
    struct table object_numbers, group_numbers;
    struct buffer objects, groups;
    bool is_observed; /* nothing more is noted */
};

struct reference {
    u64 kind; /* the same in every search, for the references that take one step from one path */
    u32 path; /* that it starts from */
    u32 unit; /* 0 outside a sample */
    double chance; /* that the reference is followed */
};

/* For the first reference that leads to an object. */
double sharing_chance(struct sharing *sharing, struct reference reference, u64 address, u32 reference_count);
void sharing_note_repeat(struct sharing *sharing, struct reference reference, u64 address); /* for each further one */
/* Adds to the number of each path the objects that its sample would lose to a longer one, as an estimate. */
void sharing_count_contested(const struct sharing *sharing, double *by_path);
bool sharing_is_full(const struct sharing *sharing); /* so that some objects were not observed */
void sharing_clear(struct sharing *sharing);
