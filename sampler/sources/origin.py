"""What is known of the process that a batch comes from, and the frames that stand in where a sample has none."""

from enum import Enum, auto
from functools import lru_cache

from stillframe.attach.cpython.stacks import COLLECTING, Frame, Labels, Stack, is_python
from stillframe.attach.helper.messages import Batch, Sample
from stillframe.attach.helper.wire import Role

NATIVE = Stack(Frame("[native]"), None)
START_UP = Stack(Frame("[interpreter start-up]"), None)
SHUTDOWN = Stack(Frame("[interpreter shutdown]"), None)
UNSAMPLED = Stack(Frame("[unsampled]"), None)


class Gap(Enum):
    """Why no sample stands for some time."""

    MISSED = auto()
    DROPPED = auto()
    NOT_YET_READ = auto()
    UNREADABLE = auto()
    NOT_PYTHON = auto()


class Origin:
    def __init__(self, pid: int, parent: "Origin | None" = None) -> None:
        self.pid = pid
        self._root = parent.root if parent else None
        self.labels: Labels = ()
        self.is_python = False  # it has been sampled as a Python process
        self.gap: Gap | None = None  # why it is not being sampled; None until we have checked it
        self.starting_until = 0  # the latest time at which its interpreter was seen not to have started
        self.is_interpreter = False  # its program is `python` itself, not one that embeds Python
        self.has_begun = False  # a sample has shown it running its script

    @property
    def root(self) -> "Origin":
        """The process that the user named, which is this one or an ancestor."""
        return self._root or self

    def stack_of(self, sample: Sample) -> Stack:
        """The sample's stack, under a stand-in if it has no Python frame. Samples must come in the order of time."""
        runs_script = sample.tid == self.pid and self.is_interpreter
        if (stack := sample.stack) and _has_python(stack):
            if runs_script and not self.has_begun:
                self.has_begun = _is_of_script([*stack][-1])
            return stack
        if sample.role == Role.PYTHON_THREAD and runs_script:
            return _under(SHUTDOWN if self.has_begun else START_UP, stack)
        if sample.role == Role.SHUTTING_DOWN:
            return _under(SHUTDOWN, stack)
        return stack if stack and stack.frame is not COLLECTING else _under(NATIVE, stack)

    def unread(self, batch: Batch) -> tuple[Stack, Gap]:
        """The stand-in and the cause for time in which the process was not read. If unchecked, its name decides."""
        gap = self.gap or (Gap.NOT_YET_READ if batch.name.startswith("python") else Gap.NOT_PYTHON)
        if gap == Gap.NOT_YET_READ:
            return UNSAMPLED, gap
        return _named("not Python" if gap == Gap.NOT_PYTHON else "not readable", batch.name), gap


def _has_python(stack: Stack | None) -> bool:
    while stack and not is_python(stack.frame):
        stack = stack.caller
    return bool(stack)


@lru_cache(maxsize=1000)
def _under(root: Stack, stack: Stack | None) -> Stack:
    for frame in reversed(list(stack or ())):
        root = Stack(frame, root)
    return root


def _is_of_script(root: Frame) -> bool:
    """The interpreter runs some frozen modules as it starts, and they too are roots."""
    return root.function == "_run_module_as_main" or (root.function == "<module>" and "<frozen " not in root.file)


@lru_cache(maxsize=1000)
def _named(kind: str, program: str) -> Stack:
    return Stack(Frame(f"[{kind}: {program}]"), UNSAMPLED)
