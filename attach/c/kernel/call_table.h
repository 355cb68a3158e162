/* The system calls in which a thread can sleep, as far as this processor has them. `python -m ci.generate_wire` writes
 * this file from attach/waits/calls.py. Do not edit it. */
/* clang-format off */
#ifdef SYS_read
CALL(read, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_write
CALL(write, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_readv
CALL(readv, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_writev
CALL(writev, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_pread64
CALL(pread64, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_pwrite64
CALL(pwrite64, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_preadv
CALL(preadv, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_pwritev
CALL(pwritev, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_preadv2
CALL(preadv2, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_pwritev2
CALL(pwritev2, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_sendfile
CALL(sendfile, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_fsync
CALL(fsync, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_fdatasync
CALL(fdatasync, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_sync_file_range
CALL(sync_file_range, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_syncfs
CALL(syncfs, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_ftruncate
CALL(ftruncate, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_fallocate
CALL(fallocate, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_getdents64
CALL(getdents64, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_fstat
CALL(fstat, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_lseek
CALL(lseek, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_readahead
CALL(readahead, TELLS_DESCRIPTOR)
#endif
#ifdef SYS_connect
CALL(connect, TELLS_SOCKET)
#endif
#ifdef SYS_recvfrom
CALL(recvfrom, TELLS_SOCKET)
#endif
#ifdef SYS_recvmsg
CALL(recvmsg, TELLS_SOCKET)
#endif
#ifdef SYS_recvmmsg
CALL(recvmmsg, TELLS_SOCKET)
#endif
#ifdef SYS_sendto
CALL(sendto, TELLS_SOCKET)
#endif
#ifdef SYS_sendmsg
CALL(sendmsg, TELLS_SOCKET)
#endif
#ifdef SYS_sendmmsg
CALL(sendmmsg, TELLS_SOCKET)
#endif
#ifdef SYS_accept
CALL(accept, TELLS_LISTENER)
#endif
#ifdef SYS_accept4
CALL(accept4, TELLS_LISTENER)
#endif
#ifdef SYS_flock
CALL(flock, TELLS_FILE_LOCK)
#endif
#ifdef SYS_fcntl
CALL(fcntl, TELLS_FILE_LOCK)
#endif
#ifdef SYS_open
CALL(open, TELLS_PATH)
#endif
#ifdef SYS_creat
CALL(creat, TELLS_PATH)
#endif
#ifdef SYS_stat
CALL(stat, TELLS_PATH)
#endif
#ifdef SYS_lstat
CALL(lstat, TELLS_PATH)
#endif
#ifdef SYS_statfs
CALL(statfs, TELLS_PATH)
#endif
#ifdef SYS_access
CALL(access, TELLS_PATH)
#endif
#ifdef SYS_readlink
CALL(readlink, TELLS_PATH)
#endif
#ifdef SYS_unlink
CALL(unlink, TELLS_PATH)
#endif
#ifdef SYS_rename
CALL(rename, TELLS_PATH)
#endif
#ifdef SYS_mkdir
CALL(mkdir, TELLS_PATH)
#endif
#ifdef SYS_rmdir
CALL(rmdir, TELLS_PATH)
#endif
#ifdef SYS_truncate
CALL(truncate, TELLS_PATH)
#endif
#ifdef SYS_chmod
CALL(chmod, TELLS_PATH)
#endif
#ifdef SYS_chown
CALL(chown, TELLS_PATH)
#endif
#ifdef SYS_chdir
CALL(chdir, TELLS_PATH)
#endif
#ifdef SYS_openat
CALL(openat, TELLS_PATH_AT)
#endif
#ifdef SYS_openat2
CALL(openat2, TELLS_PATH_AT)
#endif
#ifdef SYS_newfstatat
CALL(newfstatat, TELLS_PATH_AT)
#endif
#ifdef SYS_statx
CALL(statx, TELLS_PATH_AT)
#endif
#ifdef SYS_faccessat
CALL(faccessat, TELLS_PATH_AT)
#endif
#ifdef SYS_faccessat2
CALL(faccessat2, TELLS_PATH_AT)
#endif
#ifdef SYS_readlinkat
CALL(readlinkat, TELLS_PATH_AT)
#endif
#ifdef SYS_unlinkat
CALL(unlinkat, TELLS_PATH_AT)
#endif
#ifdef SYS_renameat
CALL(renameat, TELLS_PATH_AT)
#endif
#ifdef SYS_renameat2
CALL(renameat2, TELLS_PATH_AT)
#endif
#ifdef SYS_mkdirat
CALL(mkdirat, TELLS_PATH_AT)
#endif
#ifdef SYS_fchmodat
CALL(fchmodat, TELLS_PATH_AT)
#endif
#ifdef SYS_fchownat
CALL(fchownat, TELLS_PATH_AT)
#endif
#ifdef SYS_utimensat
CALL(utimensat, TELLS_PATH_AT)
#endif
#ifdef SYS_poll
CALL(poll, TELLS_POLL)
#endif
#ifdef SYS_ppoll
CALL(ppoll, TELLS_POLL)
#endif
#ifdef SYS_select
CALL(select, TELLS_SELECT)
#endif
#ifdef SYS_pselect6
CALL(pselect6, TELLS_SELECT)
#endif
#ifdef SYS_epoll_wait
CALL(epoll_wait, TELLS_EPOLL)
#endif
#ifdef SYS_epoll_pwait
CALL(epoll_pwait, TELLS_EPOLL)
#endif
#ifdef SYS_epoll_pwait2
CALL(epoll_pwait2, TELLS_EPOLL)
#endif
#ifdef SYS_nanosleep
CALL(nanosleep, TELLS_TIME)
#endif
#ifdef SYS_clock_nanosleep
CALL(clock_nanosleep, TELLS_TIME)
#endif
#ifdef SYS_pause
CALL(pause, TELLS_TIME)
#endif
#ifdef SYS_wait4
CALL(wait4, TELLS_CHILD)
#endif
#ifdef SYS_waitid
CALL(waitid, TELLS_CHILD_BY_ID)
#endif
#ifdef SYS_futex
CALL(futex, TELLS_FUTEX)
#endif
#ifdef SYS_restart_syscall
CALL(restart_syscall, TELLS_RESTART)
#endif
#ifdef SYS_close
CALL(close, TELLS_NOTHING)
#endif
#ifdef SYS_ioctl
CALL(ioctl, TELLS_NOTHING)
#endif
#ifdef SYS_splice
CALL(splice, TELLS_NOTHING)
#endif
#ifdef SYS_tee
CALL(tee, TELLS_NOTHING)
#endif
#ifdef SYS_vmsplice
CALL(vmsplice, TELLS_NOTHING)
#endif
#ifdef SYS_copy_file_range
CALL(copy_file_range, TELLS_NOTHING)
#endif
#ifdef SYS_sync
CALL(sync, TELLS_NOTHING)
#endif
#ifdef SYS_msync
CALL(msync, TELLS_NOTHING)
#endif
#ifdef SYS_mmap
CALL(mmap, TELLS_NOTHING)
#endif
#ifdef SYS_munmap
CALL(munmap, TELLS_NOTHING)
#endif
#ifdef SYS_mremap
CALL(mremap, TELLS_NOTHING)
#endif
#ifdef SYS_mprotect
CALL(mprotect, TELLS_NOTHING)
#endif
#ifdef SYS_madvise
CALL(madvise, TELLS_NOTHING)
#endif
#ifdef SYS_brk
CALL(brk, TELLS_NOTHING)
#endif
#ifdef SYS_mlock
CALL(mlock, TELLS_NOTHING)
#endif
#ifdef SYS_clone
CALL(clone, TELLS_NOTHING)
#endif
#ifdef SYS_clone3
CALL(clone3, TELLS_NOTHING)
#endif
#ifdef SYS_vfork
CALL(vfork, TELLS_NOTHING)
#endif
#ifdef SYS_fork
CALL(fork, TELLS_NOTHING)
#endif
#ifdef SYS_execve
CALL(execve, TELLS_NOTHING)
#endif
#ifdef SYS_exit
CALL(exit, TELLS_NOTHING)
#endif
#ifdef SYS_exit_group
CALL(exit_group, TELLS_NOTHING)
#endif
#ifdef SYS_rt_sigtimedwait
CALL(rt_sigtimedwait, TELLS_NOTHING)
#endif
#ifdef SYS_rt_sigsuspend
CALL(rt_sigsuspend, TELLS_NOTHING)
#endif
#ifdef SYS_futex_waitv
CALL(futex_waitv, TELLS_NOTHING)
#endif
#ifdef SYS_semop
CALL(semop, TELLS_NOTHING)
#endif
#ifdef SYS_semtimedop
CALL(semtimedop, TELLS_NOTHING)
#endif
#ifdef SYS_msgrcv
CALL(msgrcv, TELLS_NOTHING)
#endif
#ifdef SYS_msgsnd
CALL(msgsnd, TELLS_NOTHING)
#endif
#ifdef SYS_mq_timedsend
CALL(mq_timedsend, TELLS_NOTHING)
#endif
#ifdef SYS_mq_timedreceive
CALL(mq_timedreceive, TELLS_NOTHING)
#endif
#ifdef SYS_io_getevents
CALL(io_getevents, TELLS_NOTHING)
#endif
#ifdef SYS_io_pgetevents
CALL(io_pgetevents, TELLS_NOTHING)
#endif
#ifdef SYS_io_submit
CALL(io_submit, TELLS_NOTHING)
#endif
#ifdef SYS_io_uring_enter
CALL(io_uring_enter, TELLS_NOTHING)
#endif
#ifdef SYS_getrandom
CALL(getrandom, TELLS_NOTHING)
#endif
#ifdef SYS_sched_yield
CALL(sched_yield, TELLS_NOTHING)
#endif
#ifdef SYS_membarrier
CALL(membarrier, TELLS_NOTHING)
#endif
#ifdef SYS_socket
CALL(socket, TELLS_NOTHING)
#endif
#ifdef SYS_bind
CALL(bind, TELLS_NOTHING)
#endif
#ifdef SYS_listen
CALL(listen, TELLS_NOTHING)
#endif
#ifdef SYS_shutdown
CALL(shutdown, TELLS_NOTHING)
#endif
#ifdef SYS_setsockopt
CALL(setsockopt, TELLS_NOTHING)
#endif
#ifdef SYS_mount
CALL(mount, TELLS_NOTHING)
#endif
#ifdef SYS_umount2
CALL(umount2, TELLS_NOTHING)
#endif
