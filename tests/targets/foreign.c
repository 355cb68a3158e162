/* An extension module whose `call(NAME, *NUMBERS)` calls any C function, as ctypes would if every build had it. The
 * other functions here are for it to call. */
#include <Python.h>

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#define SMALL_STACK (32 << 10)
#define THREADS 4

void *volatile last;
static volatile int is_over;

__attribute__((noinline)) void *fill_without_python(void *count) {
    for (long i = 0; i < (long)count; i++)
        last = memset(malloc(10000), 1, 10000);
    return NULL;
}

long fill_in_thread(long count) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    return pthread_attr_setstacksize(&small, SMALL_STACK) ||
           pthread_create(&thread, &small, fill_without_python, (void *)count) || pthread_join(thread, NULL);
}

static void map_and_unmap(int number) {
    int error = errno;
    munmap(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20);
    errno = error;
}

static void *churn(void *seed) {
    for (unsigned state = (long)seed; !is_over;) {
        char *block = malloc(rand_r(&state) % 100000), *line = NULL;
        free(realloc(block, 1 + rand_r(&state) % 100000));
        FILE *file = fopen("/proc/self/stat", "r"); /* these allocate under locks that fork takes too */
        if (getline(&line, &(size_t){0}, file) <= 0 || fflush(NULL) || fclose(file))
            abort();
        free(line);
        map_and_unmap(0);
    }
    return NULL;
}

/* Forks in every way while threads allocate and a signal handler maps. Returns how many children have failed. */
long storm(long forks) {
    pthread_t threads[THREADS];
    long failures = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = map_and_unmap, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (long i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, (void *)i);
    for (int status; forks--; failures += wait(&status) < 0 || status) {
        int is_raw = forks % 2; /* no handler runs, and so the C library's own locks may be held */
        if (is_raw ? syscall(SYS_fork) : fork())
            continue;
        memset(mmap(NULL, 20 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 1 << 20);
        if (!is_raw)
            fill_without_python((void *)100);
        _exit(0);
    }
    is_over = 1;
    for (long i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return failures;
}

static void *cancel_and_fork(void *has_forked) {
    pthread_cancel(pthread_self());
    if (!fork())
        _exit(0);
    *(long *)has_forked = 1;
    return NULL;
}

long fork_when_cancelled(void) {
    pthread_t thread;
    long has_forked = 0;
    pthread_create(&thread, NULL, cancel_and_fork, &has_forked);
    pthread_join(thread, NULL);
    return has_forked;
}

static PyObject *call(PyObject *module, PyObject *arguments) {
    const char *name;
    long with[6] = {0};
    if (!PyArg_ParseTuple(arguments, "s|llllll", &name, with, with + 1, with + 2, with + 3, with + 4, with + 5))
        return NULL;
    long (*function)(long, long, long, long, long, long) = dlsym(RTLD_DEFAULT, name);
    return PyLong_FromLong(function(with[0], with[1], with[2], with[3], with[4], with[5]));
}

long aligned_in_posix(long alignment, long size) {
    void *block;
    return posix_memalign(&block, alignment, size) ? 0 : (long)block;
}

static PyMethodDef methods[] = {{"call", call, METH_VARARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "foreign", NULL, -1, methods};

PyMODINIT_FUNC PyInit_foreign(void) {
    return PyModule_Create(&definition);
}
