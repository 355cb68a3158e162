/* host [LIBRARY [NEW_ROOT]]: loads a library, after a chroot if one is asked for, and waits. */

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words) {
    if ((count > 2 && chroot(words[2])) || (count > 1 && !dlopen(words[1], RTLD_NOW)))
        return 1;
    puts("true");
    fflush(stdout);
    return getchar();
}
