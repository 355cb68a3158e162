#include "sharing.h"

#include <math.h>
#include <stdlib.h>

#define MAX_OBJECTS 300000
#define MAX_GROUPS_OF_REFERENCES 100000
#define NEARLY_SURE 0.9999
#define AGREEMENT 5 /* standard deviations */

struct shared {
    u32 reference_count, group;
    u32 first_unit, last_unit;
    u32 path;
    float chance; /* as guessed */
    bool is_repeated, is_sure;
};

struct group {
    u32 references, repeated;
    double expected; /* what `repeated` would be, if each counted reference were from a unit of its own */
};

static struct shared *object_at(const struct sharing *sharing, u64 address) {
    u32 *number = table_find(&sharing->object_numbers, address, 0);
    return number ? (struct shared *)sharing->objects.data + *number - 1 : NULL;
}

static struct group *group_at(const struct sharing *sharing, u32 number) {
    return (struct group *)sharing->groups.data + number - 1;
}

/* Reference counts within a factor of two are grouped together. */
static u32 *find_group(const struct sharing *sharing, struct reference reference, u32 reference_count) {
    return table_find(&sharing->group_numbers, reference.kind, __builtin_clz(reference_count));
}

static double chance_of_another(struct reference reference, u32 reference_count) {
    return -expm1((reference_count - 1) * log1p(-reference.chance));
}

/* Returns the number of the reference's group, or 0 if there is no room for that. */
static u32 observe(struct sharing *sharing, struct reference reference, u32 reference_count) {
    u32 *number = find_group(sharing, reference, reference_count);
    if (!number) {
        if (sharing->group_numbers.count >= MAX_GROUPS_OF_REFERENCES)
            return 0;
        buffer_append(&sharing->groups, &(struct group){0}, sizeof(struct group));
        number = table_entry(&sharing->group_numbers, reference.kind, __builtin_clz(reference_count));
        *number = sharing->groups.size / sizeof(struct group);
    }
    group_at(sharing, *number)->references++;
    group_at(sharing, *number)->expected += chance_of_another(reference, reference_count);
    return *number;
}

void sharing_note_repeat(struct sharing *sharing, struct reference reference, u64 address) {
    struct shared *object = sharing->is_observed ? NULL : object_at(sharing, address);
    if (!object || reference.unit == object->first_unit || reference.unit == object->last_unit)
        return;
    if (!reference.unit) {
        object->is_sure = true;
        return;
    }
    u32 group = observe(sharing, reference, object->reference_count);
    if (group)
        group_at(sharing, group)->repeated++;
    group_at(sharing, object->group)->repeated += !object->is_repeated;
    object->is_repeated = true;
    object->last_unit = reference.unit;
}

bool sharing_is_full(const struct sharing *sharing) {
    return sharing->object_numbers.count >= MAX_OBJECTS;
}

/* Repeats come in pairs, which doubles their variance. */
static double observed_chance_of_another(const struct group *group, double by_count) {
    double variance = 2 * group->expected * (1 - group->expected / group->references) + 1;
    bool agrees = group->repeated && fabs(group->repeated - group->expected) <= AGREEMENT * sqrt(variance);
    return agrees ? by_count : (double)group->repeated / group->references;
}

double sharing_chance(struct sharing *sharing, struct reference reference, u64 address, u32 reference_count) {
    if (!reference.unit || reference_count == 1)
        return reference.chance;
    double by_count = chance_of_another(reference, reference_count);
    double another = reference_count * reference.chance >= 1 ? by_count : 0; /* a guess, for lack of observations */
    double guess = reference.chance + (1 - reference.chance) * another;
    u32 group, *known;
    if (sharing->is_observed) {
        const struct shared *object = object_at(sharing, address);
        if (object && object->is_sure)
            return 1;
        if ((known = find_group(sharing, reference, reference_count)))
            another = observed_chance_of_another(group_at(sharing, *known), by_count);
    } else if (!sharing_is_full(sharing) && (group = observe(sharing, reference, reference_count))) {
        struct shared object = {reference_count, group, reference.unit, reference.unit,
                                reference.path,  guess, false,          false};
        buffer_append(&sharing->objects, &object, sizeof object);
        *table_entry(&sharing->object_numbers, address, 0) = sharing->objects.size / sizeof object;
    }
    double chance = reference.chance + (1 - reference.chance) * another;
    return chance > NEARLY_SURE ? 1 : chance;
}

void sharing_count_contested(const struct sharing *sharing, double *by_path) {
    const struct shared *all = (const struct shared *)sharing->objects.data;
    for (size_t i = 0; i < sharing->objects.size / sizeof *all; i++)
        by_path[all[i].path] += all[i].is_sure ? 1 / all[i].chance - 1 : 0;
}

void sharing_clear(struct sharing *sharing) {
    table_clear(&sharing->object_numbers);
    table_clear(&sharing->group_numbers);
    free(sharing->objects.data);
    free(sharing->groups.data);
    *sharing = (struct sharing){0};
}
