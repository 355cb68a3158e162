#include "commands.h"

#include <stdlib.h>
#include <string.h>

bool parse_number(const char *word, const char *name, u64 *into)
{
    size_t length = strlen(name);
    if (strncmp(word, name, length) || word[length] != '=')
        return false;
    *into = strtoull(word + length + 1, NULL, 10);
    return true;
}

struct target *parse_target(char *arguments)
{
    struct target *target = zeroed(sizeof *target);
    u64 id = 0, pid = 0, namespaced = 0, through_procfs = 0;
    memset(&target->layout, 0xff, sizeof target->layout); /* ABSENT */
    for (char *word; (word = strsep(&arguments, " "));) {
        parse_number(word, "id", &id);
        parse_number(word, "pid", &pid);
        parse_number(word, "namespaced", &namespaced);
        parse_number(word, "through_procfs", &through_procfs);
        parse_number(word, "stack_start", &target->stack_start);
#define PARSE(name) parse_number(word, #name, &target->layout.name);
        LAYOUT_FIELDS(PARSE)
    }
    target->id = id;
    target->memory = (struct memory){pid, through_procfs ? 0 : -1};
    target->namespaced = namespaced;
    return target;
}

/* A letter (text, prefix or number), the number, and the code points, each after a comma. */
static struct name parse_name(char *word)
{
    struct buffer chars = {0};
    struct name name = {.is_prefix = *word == 'p', .is_number = *word == 'n'};
    name.number = strtoll(word + 1, &word, 10);
    while (*word == ',') {
        u32 character = strtoul(word + 1, &word, 10);
        buffer_append(&chars, &character, sizeof character);
    }
    name.chars = (u32 *)chars.data;
    name.length = chars.size / sizeof(u32);
    return name;
}

void parse_plan(char *arguments)
{
    struct plan plan = {.key = parse_name(strsep(&arguments, " "))};
    plan.variable = parse_name(strsep(&arguments, " "));
    for (char *word; (word = strsep(&arguments, " "));) {
        plan.steps = resize(plan.steps, (plan.step_count + 1) * sizeof *plan.steps);
        plan.steps[plan.step_count++] = parse_name(word);
    }
    labels_add_plan(&plan);
}
