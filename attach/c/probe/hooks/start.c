/* Starts the heap probe. In a program that is not Python it only passes calls on, and leaves the environment for any
 * Python that the program starts. It imports nothing, and holds no object. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "forks.h"
#include "launcher.h"
#include "mmap.h"
#include "next.h"
#include "probe/samples.h"
#include "python.h"

static bool is_wanted;

/* AddressSanitizer would refuse to start a program in which another library comes before it, such as a shell's child.
 */
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

/* A program may have a malloc of its own, and a script may put an allocator before the probe in LD_PRELOAD. */
static bool is_malloc_ours(void) {
    char *(*volatile copy_of)(const char *) = strdup;
    u64 left = pause_countdown();
    char *copy = copy_of("");
    bool was_counted = countdown != PAUSED;
    countdown = left;
    free(copy);
    return was_counted;
}

static void start(void) {
    int table = table_create(&launch.capacity, 0);
    if (table >= 0 && next_is_found() && table_map(table, launch.capacity)) {
        bool sees_malloc = is_malloc_ours();
        void *its_malloc = sees_malloc ? next.malloc : dlsym(RTLD_DEFAULT, "malloc");
        *header = (struct header){.magic = "stfheap2",
                                  .interval = launch.interval,
                                  .depth = launch.depth,
                                  .epoch = 1,
                                  .capacity = launch.capacity,
                                  .has_native = launch.native,
                                  .unseen = sees_malloc ? 0 : UNSEEN_MALLOC};
        if (launcher_hand_over(table, false) && header->commands_size && forks_watch(its_malloc)) {
            stillframe_heap = header;
            mmap_leave_out(its_malloc);
            python_hooks_install();
            samples_start();
        }
    }
    close(table);
}

/* The allocators cannot be wrapped before Python has chosen them. Its first call of sigaction comes after that, with
 * the GIL held, and before any code of `site` or the application. */
EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    static int (*real)(int, const struct sigaction *, struct sigaction *);
    if (!real)
        real = dlsym(RTLD_NEXT, "sigaction");
    if (is_wanted && python.thread_state()) {
        int error = errno;
        is_wanted = false;
        start();
        errno = error;
    }
    return real(number, action, old);
}

__attribute__((constructor)) static void on_load(void) {
    sigaction(SIGURG, NULL, NULL); /* looks up the real sigaction now, as dlsym is unsafe in a signal handler */
    bool has_allocators = python_hooks_find();
    python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.is_finalizing = dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    dlerror();
    if (!has_allocators || !python.thread_state || !python.is_finalizing)
        return;
    launcher_read_variables();
    is_wanted = launch.interval && launch.capacity;
    if (is_wanted)
        python_hooks_prepare();
}
