"""Labels that become known only after their samples were recorded, and so are added when a profile is made."""

import time

from stillframe.sampler.model.data import ProfileData

_MAX_NAMES = 10_000
_NAME_MARGIN = 5_000_000_000  # nanoseconds in which samples with a thread's stand-in name may still arrive


class LateLabels:
    def __init__(self) -> None:
        self.root_pid = 0  # set once a descendant has samples, since the root's earlier ones then need a `pid` too
        # A thread's real name and the time at which it came, by the thread's id and its stand-in name.
        self._names: dict[tuple[str | None, str | None], tuple[str, int]] = {}

    def name_thread(self, tid: int, stand_in: str, name: str) -> None:
        if len(self._names) == _MAX_NAMES:
            del self._names[next(iter(self._names))]
        self._names[str(tid), stand_in] = name, time.monotonic_ns()

    def forget_before(self, start: int) -> None:
        """Drops the names that no recording needs. While any name is kept, every profile has to be relabelled."""
        while self._names and self._names[key := next(iter(self._names))][1] < start - _NAME_MARGIN:
            del self._names[key]

    def add_to(self, profile: ProfileData) -> None:
        if self.root_pid or self._names:
            profile.relabel(self._completed)

    def _completed(self, labels: dict[str, str]) -> dict[str, str]:
        if late := self._names.get((labels.get("thread_id"), labels.get("thread_name"))):
            labels = labels | {"thread_name": late[0]}
        return {"pid": str(self.root_pid)} | labels if self.root_pid else labels
