/* A library whose own thread works, and calls back, by turns. */
#include <pthread.h>

static void *work(void *callback)
{
    for (volatile unsigned long sum = 0;; ((void (*)(void))callback)())
        for (unsigned long turn = 0; turn < 150000; turn++)
            sum += turn;
    return 0;
}

void call_back_forever(void *callback)
{
    pthread_t thread;
    pthread_create(&thread, 0, work, callback);
    pthread_join(thread, 0);
}
