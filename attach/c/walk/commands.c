#include "commands.h"

#include <stdlib.h>
#include <string.h>

void command_merge(void *into, const void *given, size_t size) {
    for (size_t i = 0; i < size / sizeof(u64); i++)
        if (((const u64 *)given)[i] != ABSENT)
            ((u64 *)into)[i] = ((const u64 *)given)[i];
}

/* Returns the word's index in a list that has a space after each word, or -1. */
static int position_in(const char *list, const char *word, size_t length) {
    for (int position = 0; *list; list = strchr(list, ' ') + 1, position++)
        if (*list == *word && !strncmp(list, word, length) && list[length] == ' ')
            return position;
    return -1;
}

static bool parse_number(const char *text, u64 *number) {
    char *end;
    *number = strtoull(text, &end, 10);
    return end != text && !*end;
}

static bool parse_argument(const char *word, const char *allowed, struct command *command) {
    const char *all = ARGUMENT_KEYS(AS_WORD) SETTINGS_KEYS(AS_WORD) EVENT_KEYS(AS_EVENT_WORD) LAYOUT_KEYS(AS_WORD);
    size_t length = strcspn(word, "=");
    int position = position_in(all, word, length);
    if (!word[length] || position < 0 || position_in(allowed, word, length) < 0)
        return false;
    u64 *field = (u64 *)command + position;
    bool is_number = parse_number(word + length + 1, field);
    if (field == &command->greenlet_page)
        buffer_append(&command->numbers, field, sizeof *field);
    return is_number;
}

/* A step is written as KIND,NUMBER and then the code points of its name, all separated by commas. */
static bool parse_step(char *word, struct step *step) {
    struct buffer chars = {0};
    *step = (struct step){.kind = strtol(word, &word, 10)};
    step->name.number = *word == ',' ? strtoll(word + 1, &word, 10) : 0;
    while (*word == ',')
        buffer_append(&chars, &(u32){strtoul(word + 1, &word, 10)}, sizeof(u32));
    step->name.chars = (u32 *)chars.data;
    step->name.length = chars.size / sizeof(u32);
    bool has_star = (step->kind == STEP_FRAME || step->kind == STEP_MEMBER) && step->name.length &&
                    step->name.chars[step->name.length - 1] == '*';
    step->name.length -= has_star;
    step->name.is_prefix = step->kind == STEP_PREFIX || has_star;
    step->name.is_number = step->kind == STEP_NUMBER;
    return !*word && step->kind < STEP_END;
}

static const char *parse_plan(char *line, struct plan *plan) {
    static const u64 ends[] = {ACTION_END, MAX_GROUPS, MAX_MODULE_SLOTS + 1, 2, 2};
    u64 head[5];
    for (int i = 0; i < 5; i++)
        if (!line || !parse_number(strsep(&line, " "), &head[i]) || head[i] >= ends[i])
            return "plan";
    char *word = strsep(&line, " ");
    struct step key;
    if (!line || !parse_step(word, &key))
        return "plan";
    *plan = (struct plan){head[0], head[1], head[2], head[3], head[4], key.name.chars, key.name.length, NULL, 0};
    while ((word = strsep(&line, " "))) {
        plan->steps = resize(plan->steps, ++plan->step_count * sizeof *plan->steps);
        if (!parse_step(word, &plan->steps[plan->step_count - 1]))
            return word;
    }
    return NULL;
}

const char *command_parse(char *line, struct command *command) {
    const char *keys[] = {VERB_KEYS}, *word = strsep(&line, " ");
    int verb = position_in(VERB_WORDS, word, strlen(word));
    *command = (struct command){.verb = verb};
    memset(command, 0xff, offsetof(struct command, verb));
    if (verb < 0 || verb == VERB_PLAN)
        return verb < 0 ? word : parse_plan(line, &command->plan);
    while ((word = strsep(&line, " ")))
        if (verb == VERB_SHORT_LIVED ? !parse_number(word, buffer_extend(&command->numbers, sizeof(u64)))
                                     : !parse_argument(word, keys[verb], command))
            return word;
    return NULL;
}
