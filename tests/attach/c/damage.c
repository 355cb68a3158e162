/* Runs the C walker over a memory image, first whole and then damaged again and again. Each damage is looked at twice:
 * as lasting, and as what a reading saw while its thread ran, which is gone by the next.
 *
 *     damage IMAGE ROUNDS <commands >records
 *
 * The image is a count of pages, each page's address and bytes in rising order, and then the
 * addresses of the words that are worth damaging. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "suspended.h"
#include "tick.h"

#define PAGE 4096
#define MAX_DAMAGE 6

static struct page { u64 address; u8 data[PAGE]; } *pages;
static u64 page_count, *words, word_count, chance = 1;

static int compare(const void *address, const void *page)
{
    u64 a = *(const u64 *)address, b = ((const struct page *)page)->address;
    return (a > b) - (a < b);
}

static u8 *find(u64 address)
{
    u64 base = address / PAGE * PAGE;
    struct page *page = bsearch(&base, pages, page_count, sizeof *pages, compare);
    return page ? page->data + address % PAGE : NULL;
}

size_t memory_read(const struct memory *memory, void *into, size_t size, const struct iovec *ranges, size_t count)
{
    size_t done = 0;
    for (size_t i = 0; i < count; i++)
        for (u64 at = (u64)ranges[i].iov_base, left = ranges[i].iov_len, part; left; at += part, left -= part) {
            part = MIN(left, PAGE - at % PAGE);
            if (done + part > size)
                abort();
            if (!find(at))
                return done;
            memcpy((u8 *)into + done, find(at), part);
            done += part;
        }
    return done;
}

struct settings settings = {.once = true, .locals = true};

/* Nothing is ever stopped here. */
void pending_serve(void)
{
}

void out_of_memory(void)
{
    abort();
}

static u64 pick(u64 count)
{
    chance = chance * 6364136223846793005 + 1442695040888963407;
    return (chance >> 24) % count;
}

static u64 damaged(u64 address, u64 value)
{
    u64 other = words[pick(word_count)];
    u64 choices[] = {0, -1, pick(70), -pick(70), 1ull << pick(64), value ^ 1ull << pick(64), value + 8 * pick(9) - 32,
                     address - 8 * pick(16), other, *(u64 *)find(other), *(u64 *)find(other), INT64_MAX};
    return choices[pick(sizeof choices / sizeof *choices)];
}

static struct { u64 *place, value; } damage[MAX_DAMAGE];
static u64 damage_count;

static void plan_damage(void)
{
    damage_count = 1 + pick(MAX_DAMAGE);
    for (u64 i = 0; i < damage_count; i++) {
        u64 address = words[pick(word_count)], *place = (u64 *)find(address);
        damage[i] = (typeof(*damage)){place, *place ^ damaged(address, *place)};
    }
}

static void toggle_damage(void)
{
    for (u64 i = 0; i < damage_count; i++)
        *damage[i].place ^= damage[i].value;
}

static struct reading reading;

static void glimpse_damage(struct target *target)
{
    runtime_refresh(target);
    toggle_damage();
    if (target->threads.count)
        runtime_read(target->threads.items[pick(target->threads.count)], STILL, true, true, &reading);
    runtime_disown_reading(target);
    toggle_damage();
    /* Damage can make a thread state look dead, which no running thread can. So they are all found anew. */
    for (u32 i = 0; i < target->interpreter_count; i++)
        target->interpreters[i].newest = 0;
}

static void look(char *command, bool after_a_glimpse)
{
    char *copy = strdup(command);
    struct target *target = zeroed(sizeof *target);
    parse_layout(target, copy);
    free(copy);
    if (!target_open(target) || !target_open_memory(target)) /* it still runs, and has the image's threads */
        abort();
    if (after_a_glimpse)
        glimpse_damage(target);
    for (int pass = 0; pass < 2; pass++) { /* the second follows the recipes of the first */
        runtime_refresh(target);
        for (u32 i = 0; i < target->threads.count; i++) {
            struct thread *thread = target->threads.items[i];
            runtime_is_in_python(thread);
            if (!runtime_read(thread, i % 2 ? MOVING : STILL, true, true, &reading) || !pass)
                continue;
            struct sample sample = {
                .tid = thread->tid,
                .stack = wire_stack(reading.stack.frames, reading.stack.depth, reading.stack.truncated),
                .labels = wire_values(&reading.labels),
                .locals = wire_values(&reading.locals),
                .name = wire_values(&reading.name),
            };
            buffer_append(&target->samples, &sample, sizeof sample);
            runtime_futex_is_gil(thread, words[pick(word_count)]);
        }
    }
    suspended_sample(target, true);
    wire_batch(&(struct batch){0}, &target->samples);
    wire_record(ROUND_END, NULL, 0, NULL);
    target_close(target);
    wire_reset();
    code_forget_all();
    wire_send(STDOUT_FILENO);
}

int main(int count, char **arguments)
{
    FILE *image = fopen(arguments[1], "rb");
    fread(&page_count, sizeof page_count, 1, image);
    fread(pages = zeroed(page_count * sizeof *pages), sizeof *pages, page_count, image);
    word_count = fread(words = zeroed(page_count * PAGE), 8, page_count * PAGE / 8, image);

    static char line[1 << 16];
    while (fgets(line, sizeof line, stdin) && !strncmp(line, "plan ", 5))
        parse_plan(line + 5);
    for (int round = 0; round <= atoi(arguments[2]); round++) {
        alarm(60);
        toggle_damage();
        look(line, false);
        toggle_damage();
        look(line, true);
        plan_damage();
    }
}
