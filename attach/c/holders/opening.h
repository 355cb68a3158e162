/* Follows all of an object's references. */
#pragma once
#include "counting.h"

/* If a reference leads to no object, the object is read again. What still fails then is counted as changed. */
void open_object(struct search *search, const struct entry *entry);
