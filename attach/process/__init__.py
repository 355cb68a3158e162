"""Any Linux process, seen from outside: memory, ELF images, relatives, permissions and perf events. No CPython."""
