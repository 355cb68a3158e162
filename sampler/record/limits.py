"""What a recording may be asked for. The command line checks this without importing the code that samples."""

MIN_RATE, MAX_RATE = 0.1, 10_000
NO_PYTHON_SAMPLING = (
    "the Python engine does not sample: it only takes dumps. Leave the engine out, and the C one is used"
)
NATIVE_NEEDS_A_STOP = (
    "a running thread's native frames can be read only by stopping it. Leave out nonblocking, or use wall mode, "
    "where sleeping threads get their native frames with no stop"
)
