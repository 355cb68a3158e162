/* Wraps CPython's allocators, for the blocks that they do not get from malloc. */
#pragma once
#include <stdbool.h>

bool python_hooks_find(void); /* returns whether the program is a CPython */
void python_hooks_prepare(void); /* call it before Python starts */
void python_hooks_install(void); /* call it with the GIL, once Python has chosen its allocators */
