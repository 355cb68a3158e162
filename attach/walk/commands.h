/* Parses the arguments of the parent's commands, which attach/helper/wire.py describes. */
#pragma once
#include "target.h"

/* Whether `word` is `name=NUMBER`; if so, stores the number. */
bool parse_number(const char *word, const char *name, u64 *into);
/* Each takes the rest of a line. */
void parse_layout(struct target *target, char *arguments);
void parse_facts(struct target *target, char *arguments);
void parse_plan(char *arguments);
