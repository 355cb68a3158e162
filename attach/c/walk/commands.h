/* Parses the profiler's commands. attach/helper/wire.py says what each verb and key means. */
#pragma once
#include "labels.h"

/* A key that the line omits is ABSENT. The fields before `verb` must be in the order of `all` in parse_argument. */
struct command {
    ARGUMENT_KEYS(AS_FIELD)
    struct settings settings;
    struct event event;
    struct layout layout;
    enum verb verb;
    struct plan plan;
    struct buffer numbers; /* u64: each `greenlet_page`, or the code points of `short_lived`. The caller frees it. */
};

/* Returns NULL on success, or else the word that is unknown or malformed. */
const char *command_parse(char *line, struct command *command);
void command_merge(void *into, const void *given, size_t size); /* copies each u64 field that is not ABSENT */
