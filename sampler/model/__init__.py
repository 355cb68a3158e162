"""The profile that every source feeds and every format reads, and what can be worked out from one."""
