/* Parses a line that the profiler has sent. attach/helper/wire.py says what each verb and key means. */
#pragma once
#include "labels.h"

/* A key that the line does not give is ABSENT. The words are in the order of their names in commands.c. */
struct command {
    ARGUMENT_KEYS(AS_FIELD)
    struct settings settings;
    struct event event;
    struct layout layout;
    enum verb verb;
    struct plan plan;
    struct buffer numbers; /* u64: each `greenlet_page`, or the code points of `short_lived`. The caller frees it. */
};

/* Returns NULL, or the word that is unknown or malformed. */
const char *command_parse(char *line, struct command *command);
/* Copies each word that is not ABSENT. */
void command_merge(void *into, const void *given, size_t size);
