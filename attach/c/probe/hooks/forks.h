/* Gives each child of a fork a copy of its parent's table. */
#pragma once
#include <stdbool.h>

bool forks_watch(const void *its_malloc); /* the argument is the program's; returns false if it cannot */
