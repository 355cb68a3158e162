/* Searches among objects, for the steps of a path that cannot name what they want. Each returns 0 if it finds none. */
#pragma once
#include "objects.h"

/* The only item of `root.list` whose `key` is the wanted object, or a str equal to it. An item's `key` that has a
 * `list` of its own is searched too. */
u64 search_only_item(struct walker *w, u64 root, struct name *list, struct name *key, u64 wanted);
/* The first of an object's C fields that points to an instance of a class of this name, less its module. */
u64 search_member(struct walker *w, u64 object, const struct name *class);
