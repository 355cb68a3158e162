/* Unwinds its own stack, which has a signal's frame and some of the C library's, through memory that it damages.
 * Usage: unwind_damage ROUNDS. It prints how many frames the sound stack has, and how many rounds were cut short. */
#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "kernel/maps.h"
#include "walk/unwind/weave.h"

static struct unwinder unwinder;
static struct space space;
static struct woven woven[MAX_WOVEN];
static u64 rounds, seed, one_in; /* one byte in this many is damaged; none if it is 0 */

static u64 draw(void) {
    return seed = mix(seed + 1, 7);
}

/* Damage depends on the address, so a second read of a byte agrees with the first, as in a damaged file. */
static size_t read_damaged(const struct memory *memory, void *into, size_t size, const struct iovec *ranges,
                           size_t count) {
    static const u8 likely[] = {0, 1, 0x06, 0x0a, 0x0b, 0x0f, 0x10, 0x16, 0x77, 0x7f, 0x80, 0xff};
    (void)memory;
    long got = syscall(SYS_process_vm_readv, getpid(), &(struct iovec){into, size}, 1, ranges, count, 0);
    u8 *byte = into;
    for (size_t i = 0; i < count && one_in; i++)
        for (size_t j = 0; j < ranges[i].iov_len && byte < (u8 *)into + MAX(got, 0); j++, byte++) {
            u64 chance = mix(((u64)ranges[i].iov_base + j) % PAGE, seed);
            bool is_header = ranges[i].iov_len == PAGE || ranges[i].iov_len == 1024; /* these would end most rounds */
            if (chance % (one_in * (is_header ? 20 : 1)) == 0)
                *byte = chance >> 63 ? likely[(chance >> 32) % sizeof likely] : chance >> 40;
        }
    return MAX(got, 0);
}

static const struct memory memory = {read_damaged};

/* Code with no file after each file's own, as a JIT may have it, must not disturb which file a range belongs to. */
static void add_mapping(void *unused, const struct mapping *each) {
    (void)unused;
    space_add(&space, each->start, each->end, each->offset, each->is_executable, each->inode, each->path);
    if (each->is_executable)
        space_add(&space, each->end, each->end, 0, true, 0, "");
}

static void weave_with_any_anchors(void) {
    u64 anchors[8];
    for (u32 i = 0; i < 8; i++)
        anchors[i] = unwinder.depth && draw() % 8 ? unwinder.frames[draw() % unwinder.depth].low : draw();
    const struct native_frame *eval = &unwinder.frames[draw() % MAX(unwinder.depth, 1)];
    struct python_side python = {draw() % 9, draw() % 8 == 0, draw() % 2 ? anchors : NULL, eval->bias + eval->function};
    python.is_collecting = draw() % 2;
    python.inside_collection = draw() % (python.depth + 1);
    python.collection_anchor = anchors[0];
    u32 count = weave(&unwinder, &python, woven), placed = 0, collections = 0;
    for (u32 i = 0; i < count; i++) {
        assert(woven[i].strand != STRAND_PYTHON || woven[i].index == placed++);
        collections += woven[i].strand == STRAND_STAND_IN && woven[i].index == STAND_IN_COLLECTING;
    }
    assert(placed == python.depth && collections == python.is_collecting);
}

static void handle(int number) {
    ucontext_t here;
    getcontext(&here);
    struct registers sound = registers_of_sleeper(here.uc_mcontext.gregs[REG_RSP], here.uc_mcontext.gregs[REG_RIP]);
    sound.values[FRAME_POINTER] = here.uc_mcontext.gregs[REG_RBP];
    sound.known |= BIT(FRAME_POINTER);
    c_stack_follow(&unwinder.stack, &memory);
    unwind(&unwinder, &space, &memory, sound);
    u32 depth = unwinder.depth, cut = 0;
    u64 top = unwinder.frames[depth - 1].high;
    assert(number && unwinder.ending == AT_ROOT && strstr(unwinder.images.items[0]->path, "unwind_damage"));
    for (u64 round = 0; round < rounds; round++) {
        struct registers registers = sound;
        seed = round;
        if (draw() % 4 == 0)
            registers.known = draw() % BIT(REGISTER_COUNT) | BIT(STACK_POINTER) | BIT(PROGRAM_COUNTER);
        if (draw() % 8 == 0)
            registers.values[draw() % REGISTER_COUNT] += draw() >> draw() % 64;
        if (draw() % 4 == 0) /* any other function of that library, to meet more kinds of entry */
            registers.values[PROGRAM_COUNTER] = (u64)qsort + draw() % 1000000;
        one_in = 10 << draw() % 8;
        unwinder_forget(&unwinder);
        if (draw() % 2 || !c_stack_copy(&unwinder.stack, &memory, registers.values[STACK_POINTER] - RED_ZONE, top))
            c_stack_follow(&unwinder.stack, &memory);
        unwind(&unwinder, &space, &memory, registers);
        cut += unwinder.depth < depth;
        weave_with_any_anchors();
    }
    printf("%u %u\n", depth, cut);
}

static int compare(const void *a, const void *b) {
    return raise(SIGUSR1) + (a == b);
}

int main(int count, char **words) {
    struct os_process self = {.pid = getpid(), .reader = getpid(), .directory = open("/proc/self/task", O_RDONLY)};
    rounds = count > 1 ? atol(words[1]) : 0;
    maps_list(&self, add_mapping, NULL);
    signal(SIGUSR1, handle);
    bsearch(words, words, 1, 1, compare);
}
