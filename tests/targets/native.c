/* A library for native.py. Each function does something after its call, so that none ends in a jump. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef SPIN
#define SPIN c_spin
#endif
#define KEPT __attribute__((noinline, noclone))

static volatile long count;

KEPT static void c_inner(void (*callback)(void)) {
    callback();
    count++;
}

KEPT void c_outer(void (*callback)(void)) {
    c_inner(callback);
    count++;
}

KEPT void SPIN(long rounds) {
    while (rounds--)
        count++;
}

/* GCC gives a C++ method such a second name, for its thunks. */
__asm__(".type \".t\", @function\n .set \".t\", c_nap");

KEPT static void c_nap(void) {
    volatile char room[200];
    room[0] = pause();
#ifndef FRAME_POINTERS
    __asm__ volatile("" ::: "rbp"); /* this saves the caller's, which libffi's frames are found by */
#endif
}

KEPT void c_sleep(void) {
    for (;;)
        c_nap();
}

KEPT static void *c_sleeper(void *unused) {
    c_sleep();
    return unused;
}

KEPT static void *c_spinner(void *unused) {
    SPIN(-1);
    return unused;
}

void c_start_thread(const char *name, int spins) {
    pthread_t thread;
    pthread_create(&thread, NULL, spins ? c_spinner : c_sleeper, NULL);
    pthread_setname_np(thread, name);
}

KEPT static void c_handler(int number) {
    SPIN(-1);
    count += number;
}

KEPT void c_signal_on_another_stack(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 17), .ss_size = 1 << 17}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = c_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    count++;
}

/* The first has no unwind entry. The second's is wrong: where it claims the return address to be lies the address of
 * another function. */
__asm__(".text\n"
        ".globl c_without_table\n .type c_without_table, @function\n"
        "c_without_table: push %rbx\n call *%rdi\n pop %rbx\n ret\n"
        ".size c_without_table, . - c_without_table\n"
        ".fill 16, 1, 0x90\n"
        ".globl c_with_wrong_table\n .type c_with_wrong_table, @function\n"
        "c_with_wrong_table: .cfi_startproc\n"
        "1: lea 1b(%rip), %rax\n push %rax\n call *%rdi\n pop %rax\n ret\n .cfi_endproc\n"
        ".size c_with_wrong_table, . - c_with_wrong_table\n");
