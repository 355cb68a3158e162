"""Any Linux process, from outside: procfs, memory, ELF images, its family, permissions and perf events."""
