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

void parse_facts(struct target *target, char *arguments)
{
    for (char *word; (word = strsep(&arguments, " "));) {
        u64 number;
        if (parse_number(word, "pid", &number))
            target->pid = number;
        else if (parse_number(word, "reader", &number))
            target->memory.pid = number;
        else if (parse_number(word, "namespaced", &number))
            target->namespaced = number;
        else if (parse_number(word, "through_procfs", &number))
            target->memory.file = number ? 0 : -1;
        else if (parse_number(word, "forget_greenlets", &number))
            target->greenlet_pages.size = 0;
        else if (parse_number(word, "greenlet_page", &number))
            buffer_append(&target->greenlet_pages, &number, sizeof number);
        parse_number(word, "stack_start", &target->stack_start);
#define PARSE_EVENT(name) parse_number(word, "event_" #name, &target->event.name);
        PARSE_EVENT(type) PARSE_EVENT(config) PARSE_EVENT(address) PARSE_EVENT(user_only) PARSE_EVENT(is_quiet) PARSE_EVENT(is_known)
#define PARSE(name) parse_number(word, #name, &target->layout.name);
        LAYOUT_FIELDS(PARSE)
    }
}

void parse_layout(struct target *target, char *arguments)
{
    memset(&target->layout, 0xff, sizeof target->layout); /* ABSENT */
    target->event = (struct event){0};
    parse_facts(target, arguments);
}

/* Its kind, whether it is optional, its number, and its code points, with commas between. */
static struct step parse_step(char *word)
{
    struct buffer chars = {0};
    struct step step = {.kind = strtol(word, &word, 10)};
    step.optional = strtol(word + 1, &word, 10);
    step.name.number = strtoll(word + 1, &word, 10);
    while (*word == ',') {
        u32 character = strtoul(word + 1, &word, 10);
        buffer_append(&chars, &character, sizeof character);
    }
    step.name.chars = (u32 *)chars.data;
    step.name.length = chars.size / sizeof(u32);
    step.name.is_prefix = step.kind == STEP_PREFIX;
    step.name.is_number = step.kind == STEP_NUMBER;
    return step;
}

void parse_plan(char *arguments)
{
    struct plan plan = {.action = atoi(strsep(&arguments, " "))};
    plan.group = atoi(strsep(&arguments, " "));
    plan.key = parse_step(strsep(&arguments, " ")).name;
    for (char *word; (word = strsep(&arguments, " "));) {
        plan.steps = resize(plan.steps, (plan.step_count + 1) * sizeof *plan.steps);
        plan.steps[plan.step_count++] = parse_step(word);
    }
    labels_add_plan(&plan);
}
