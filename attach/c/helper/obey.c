#include "obey.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "endings.h"
#include "family.h"
#include "helper/python/interpreters.h"
#include "helper/state/outbox.h"
#include "helper/state/targets.h"
#include "helper/state/threads.h"
#include "helper/state/timer.h"
#include "kernel/launch.h"
#include "recording.h"

static void flush_now(void) {
    family_review();
    if (recording.is_sampling)
        recording_flush(false);
    OUTBOX_MESSAGE(RECORD_FLUSHED, (struct flushed){now()});
}

static void change_period(u64 period) {
    if (!recording.is_sampling)
        return;
    recording_flush(false);
    settings.period = period;
    timer_start();
}

static enum obeyed obey(struct command *command) {
    struct target *target = target_numbered(command->pid);
    switch (command->verb) {
    case VERB_WATCH:
        family_watch(command->pid, command->descendant == 1);
        break;
    case VERB_FOLLOW:
        family_follow();
        break;
    case VERB_ENDINGS:
        endings_watch();
        break;
    case VERB_TARGET:
        if (target)
            family_set_layout(target, command);
        break;
    case VERB_UPDATE:
        if (target && target->has_layout && target_update(target, command))
            threads_reconsider(target);
        break;
    case VERB_LOSE:
        if (target)
            target->os.lost = target->has_layout;
        break;
    case VERB_PLAN:
        labels_add_plan(walker, &command->plan);
        break;
    case VERB_FORGET_COPIES:
        labels_forget_copies(walker);
        break;
    case VERB_START:
        command_merge(&settings, &command->settings, sizeof settings);
        recording_start();
        break;
    case VERB_PERIOD:
        change_period(command->settings.period);
        break;
    case VERB_FLUSH:
        flush_now();
        break;
    case VERB_FINISH:
        recording_finish();
        break;
    case VERB_SIGNAL:
        launch_signal(command->signal);
        break;
    default:
        return command->verb == VERB_QUIT ? QUIT : NOT_UNDERSTOOD;
    }
    if (target)
        recording_tick_perf();
    return GO_ON;
}

enum obeyed obey_commands(int pipe) {
    static struct buffer input;
    u8 chunk[4096], *end;
    ssize_t size = read(pipe, chunk, sizeof chunk);
    enum obeyed result = size > 0 ? GO_ON : QUIT;
    buffer_append(&input, chunk, MAX(size, 0));
    while (result == GO_ON && (end = memchr(input.data, '\n', input.size))) {
        struct command command;
        *end++ = 0;
        const char *unknown = command_parse((char *)input.data, &command);
        result = unknown ? NOT_UNDERSTOOD : obey(&command);
        if (result == NOT_UNDERSTOOD)
            fprintf(stderr, "stillframe's helper does not understand \"%.80s\"\n", unknown ?: (char *)input.data);
        free(command.numbers.data);
        input.size -= end - input.data;
        memmove(input.data, end, input.size);
    }
    return result;
}
