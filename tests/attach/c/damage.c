/* Runs the C walker over a memory image, first whole and then damaged again and again. Each damage is tried twice:
 * once it stays in place, and once only a single reading sees it, as if the thread had run during that reading.
 *
 *     damage IMAGE ROUNDS <commands >records
 *
 * The image is a count of pages, each page's address and bytes in rising order, and then the
 * addresses of the words that are worth damaging. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "helper/python/interpreters.h"
#include "helper/python/passes.h"
#include "helper/samples/glimpses.h"
#include "helper/samples/holders.h"
#include "helper/samples/native.h"
#include "helper/samples/suspended.h"
#include "helper/samples/waits.h"
#include "helper/state/outbox.h"
#include "helper/state/targets.h"
#include "helper/state/threads.h"
#include "helper/state/timer.h"
#include "walk/code.h"

#define MAX_DAMAGE 6

static struct image_page {
    u64 address;
    u8 data[PAGE];
} *pages;
static u64 page_count, *words, word_count, seed = 1;

static int compare(const void *address, const void *page) {
    u64 a = *(const u64 *)address, b = ((const struct image_page *)page)->address;
    return (a > b) - (a < b);
}

static u8 *find(u64 address) {
    u64 base = address / PAGE * PAGE;
    struct image_page *page = bsearch(&base, pages, page_count, sizeof *pages, compare);
    return page ? page->data + address % PAGE : NULL;
}

/* The image has what the reference reader has read. Until the first damage, the process gives what else the C reads. */
static bool is_complete;

static bool add_page(pid_t pid, u64 address) {
    struct image_page page = {address / PAGE * PAGE};
    struct iovec local = {page.data, PAGE}, remote = {(void *)page.address, PAGE};
    if (is_complete || process_vm_readv(pid, &local, 1, &remote, 1, 0) != PAGE)
        return false;
    pages = realloc(pages, ++page_count * sizeof *pages);
    pages[page_count - 1] = page;
    qsort(pages, page_count, sizeof *pages, compare);
    return true;
}

static size_t read_image(const struct memory *memory, void *into, size_t size, const struct iovec *ranges,
                         size_t count) {
    size_t done = 0;
    for (size_t i = 0; i < count; i++)
        for (u64 at = (u64)ranges[i].iov_base, left = ranges[i].iov_len, part; left; at += part, left -= part) {
            part = MIN(left, PAGE - at % PAGE);
            if (done + part > size)
                abort();
            if (!find(at) && !add_page(((const struct os_process *)memory)->pid, at))
                return done;
            memcpy((u8 *)into + done, find(at), part);
            done += part;
        }
    return done;
}

static u64 pick(u64 count) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    return (seed >> 24) % count;
}

static u64 damaged(u64 address, u64 value) {
    u64 other = words[pick(word_count)];
    u64 choices[] = {0,
                     -1,
                     pick(70),
                     -pick(70),
                     1ull << pick(64),
                     value ^ 1ull << pick(64),
                     value + 8 * pick(9) - 32,
                     address - 8 * pick(16),
                     other,
                     *(u64 *)find(other),
                     *(u64 *)find(other),
                     INT64_MAX};
    return choices[pick(sizeof choices / sizeof *choices)];
}

static struct {
    u64 *word, value;
} damage[MAX_DAMAGE];
static u64 damage_count;

static void plan_damage(void) {
    damage_count = 1 + pick(MAX_DAMAGE);
    for (u64 i = 0; i < damage_count; i++) {
        u64 address = words[pick(word_count)], *word = (u64 *)find(address);
        damage[i] = (typeof(*damage)){word, *word ^ damaged(address, *word)};
    }
}

static void toggle_damage(void) {
    for (u64 i = 0; i < damage_count; i++)
        *damage[i].word ^= damage[i].value;
}

/* The futexes in which the threads sleep are the live process's. No other call leads into Python's objects. */
static bool read_with_wait(struct thread *thread, enum motion motion) {
    struct call call;
    waits_discard();
    if (!runtime_read(thread, motion, reading))
        return false;
    if (call_read(&thread->os, &call) && call.tells == TELLS_FUTEX)
        waits_capture_sleeper(thread, &call);
    return true;
}

static void glimpse_damage(struct target *target) {
    runtime_refresh(target);
    toggle_damage();
    if (target->threads.count)
        read_with_wait(target->threads.items[pick(target->threads.count)], STILL);
    runtime_disown_reading(target);
    toggle_damage();
    /* Damage can make a live thread state look dead, which a running thread cannot, so all states are found again. */
    for (u32 i = 0; i < target->interpreter_count; i++)
        target->interpreters[i].newest = 0;
}

static void look(char *command, bool after_a_glimpse) {
    char *copy = strdup(command);
    struct target *target = zeroed(sizeof *target);
    struct command parsed;
    if (command_parse(copy, &parsed))
        abort();
    target->os.pid = parsed.pid;
    target_take_layout(target, &parsed);
    free(parsed.numbers.data);
    free(copy);
    if (!process_open(&target->os) ||
        !process_open_memory(&target->os)) /* the image's process is still running, with the same threads */
        abort();
    target->os.memory.read = read_image;
    target->wants_locks_until = UINT64_MAX;
    tick.period_number = ++tick.number;
    if (after_a_glimpse)
        glimpse_damage(target);
    for (int pass = 0; pass < 2; pass++) { /* the second follows the prefetch lists of the first */
        runtime_refresh(target);
        for (u32 i = 0; i < target->threads.count; i++) {
            struct thread *thread = target->threads.items[i];
            runtime_is_in_python(thread);
            native_may_stop(thread);
            if (!read_with_wait(thread, i % 2 ? MOVING : STILL) || !pass)
                continue;
            struct sample sample = {
                .tid = thread->os.tid,
                .stack = outbox_stack(reading->stack.frames, reading->stack.depth, reading->stack.truncated),
                .labels = outbox_values(&reading->labels),
                .locals = outbox_values(&reading->locals),
                .name = outbox_values(&reading->name),
                .wait = waits_number(target, STATE_BLOCKED),
            };
            glimpse_take(thread, sample.labels, sample.name);
            thread->awaited = waits_lock();
            thread->sampled_at = tick.number;
            thread->has_last_sample = true;
            thread_list_as_waiter(thread);
            buffer_append(&target->samples, &sample, sizeof sample);
            if (thread->state_count && collector_is_running(walker, thread->states->interpreter))
                collector_has_rival(walker, &(struct suspect){thread->states->address, thread->states->interpreter});
            runtime_gil_of_futex(thread, words[pick(word_count)]);
        }
    }
    waits_discard();
    holders_name(target);
    for (struct sample *each = (struct sample *)target->samples.data;
         each && (u8 *)each < target->samples.data + target->samples.size; each++)
        each->holder = thread_numbered(target, each->tid)->last_sample.holder;
    suspended_sample(target, true);
    outbox_batch(&(struct batch){0}, &target->samples);
    outbox_record(RECORD_ROUND_END, NULL, 0, NULL);
    target_close(target);
    outbox_reset();
    code_forget_all(walker);
    outbox_send(STDOUT_FILENO);
}

int main(int count, char **arguments) {
    FILE *image = fopen(arguments[1], "rb");
    fread(&page_count, sizeof page_count, 1, image);
    fread(pages = zeroed(page_count * sizeof *pages), sizeof *pages, page_count, image);
    word_count = fread(words = zeroed(page_count * PAGE), 8, page_count * PAGE / 8, image);

    runtime_prepare();
    static char line[1 << 16];
    struct command command;
    while (scanf("%65535[^\n]\n", line) == 1 && !strncmp(line, "plan ", 5) && !command_parse(line, &command))
        labels_add_plan(walker, &command.plan);
    settings = (struct settings){.mode = MODE_WALL, .once = true, .locals = true};
    walker->on_new_code = outbox_code;
    for (int round = 0; round <= atoi(arguments[2]); round++) {
        alarm(60);
        toggle_damage();
        look(line, false);
        toggle_damage();
        look(line, true);
        is_complete = true;
        plan_damage();
    }
}
