"""The system calls in which a thread can sleep, by what their arguments tell. ci/generate_wire.py gives them to the C.

A call that is not listed is named by its number, as `syscall_999`.
"""

from enum import IntEnum


class Tells(IntEnum):
    NOTHING = 0
    DESCRIPTOR = 1  # the first argument is one
    LISTENER = 2
    FILE_LOCK = 3  # the first argument is the locked file's descriptor
    PATH = 4  # the first argument points to one
    PATH_AT = 5  # the second does
    POLL = 6  # an array of `struct pollfd`, and its length
    SELECT = 7  # a number of bits, and three sets of that many
    EPOLL = 8  # a descriptor whose `fdinfo` lists others
    TIME = 9
    CHILD = 10  # the first argument is a PID, if it is positive
    CHILD_BY_ID = 11  # the second is, if the first is P_PID
    FUTEX = 12  # an address, and as fourth argument a timeout
    RESTART = 13  # it goes on with a call that a stop has interrupted, whose arguments it still has
    SOCKET = 14  # the first argument was one when the call began


_NAMES = {
    Tells.DESCRIPTOR: "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 sendfile fsync "
    "fdatasync sync_file_range syncfs ftruncate fallocate getdents64 fstat lseek readahead",
    Tells.SOCKET: "connect recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg",
    Tells.LISTENER: "accept accept4",
    Tells.FILE_LOCK: "flock fcntl",
    Tells.PATH: "open creat stat lstat statfs access readlink unlink rename mkdir rmdir truncate chmod chown chdir",
    Tells.PATH_AT: "openat openat2 newfstatat statx faccessat faccessat2 readlinkat unlinkat renameat renameat2 "
    "mkdirat fchmodat fchownat utimensat",
    Tells.POLL: "poll ppoll",
    Tells.SELECT: "select pselect6",
    Tells.EPOLL: "epoll_wait epoll_pwait epoll_pwait2",
    Tells.TIME: "nanosleep clock_nanosleep pause",
    Tells.CHILD: "wait4",
    Tells.CHILD_BY_ID: "waitid",
    Tells.FUTEX: "futex",
    Tells.RESTART: "restart_syscall",
    Tells.NOTHING: "close ioctl splice tee vmsplice copy_file_range sync msync mmap munmap mremap mprotect madvise brk "
    "mlock clone clone3 vfork fork execve exit exit_group rt_sigtimedwait rt_sigsuspend futex_waitv semop semtimedop "
    "msgrcv msgsnd mq_timedsend mq_timedreceive io_getevents io_pgetevents io_submit io_uring_enter getrandom "
    "sched_yield membarrier socket bind listen shutdown setsockopt mount umount2",
}
CALLS = {name: tells for tells, names in _NAMES.items() for name in names.split()}
