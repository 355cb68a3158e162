"""How much of a target is read. attach/walk/ has the same numbers; docs/safety.md explains them."""

MAX_DEPTH = 10_000
MAX_NAME = 4096
MAX_LINE_TABLE = 4 << 20
MAX_LABEL = 512
MAX_LABELS = 64
MAX_DIGITS = 32
MAX_SCAN = 1024
MAX_VARIABLES = 1024
MAX_INTERPRETERS = 256
MAX_THREAD_STATES = 100_000
