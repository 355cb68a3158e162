"""How much time each sample stands for. Weights come from measured time, never the nominal rate."""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import NamedTuple

from stillframe.attach.helper.messages import Batch
from stillframe.attach.helper.wire import State
from stillframe.sampler.sources.origin import Origin

_OWN_ACCOUNT_TICKS, _OWN_ACCOUNT_TIME = 4, 40_000_000
_MOST_CARRIED = 8  # ticks' worth: chance leaves that much with no sample once in 3,000 times
_PROCESS, _FAMILY = 0, -1  # in place of a thread's id


class WallClock:
    """Each tick of a process stands for an equal share of its batch's time."""

    def __init__(self) -> None:
        self._unticked: dict[int, int] = {}

    def interval(self, batch: Batch) -> float:
        elapsed = self._unticked.pop(batch.pid, 0) + max(batch.end - batch.start - batch.stalled, 0)
        if not batch.ticks and not batch.is_last:
            self._unticked[batch.pid] = elapsed
        return elapsed / batch.ticks if batch.ticks else batch.period << batch.doublings


class Unsampled(NamedTuple):
    cpu: int
    origin: Origin
    batch: Batch | None  # the latest of the process, unless the time is its whole family's


class _Account:
    def __init__(self, origin: Origin) -> None:
        self.origin, self.owed, self.interval, self.is_growing = origin, 0, 0.0, False
        self.batch: Batch | None = None
        self.claims: list[
            tuple[list[int], int, float]
        ] = []  # where a sample's share goes, and what its ticks are worth

    def pay(self) -> None:
        """All that it owes, unless that is more than chance can explain."""
        worth = sum(claim[2] for claim in self.claims)
        count = worth / self.interval
        paid = min(self.owed, round((count + 3 * sqrt(count) + 5) * self.interval))
        self.owed -= paid
        for shares, index, own_worth in self.claims:
            shares[index] = round(paid * own_worth / worth) if own_worth < worth else paid
            paid, worth = paid - shares[index], worth - own_worth


class CpuLedger:
    """Shares the CPU time that the kernel counted among the samples that were taken on a CPU.

    Every instant of CPU time is as likely to be sampled as any other, so samples weigh the same. A thread or a
    process that used enough to be sure of samples has an account of its own, which makes its total exact. The rest
    of a family shares one, in which the few that were caught stand for the many that were too brief.
    """

    def __init__(self) -> None:
        self._accounts: dict[tuple[int, int], _Account] = {}

    def share(
        self, batches: Sequence[tuple[Batch, Origin]], intervals: Sequence[float]
    ) -> tuple[list[list[int]], list[Unsampled]]:
        """The CPU time of each batch's samples, and that for which none stands."""
        shares = [self._enter(*each, interval) for each, interval in zip(batches, intervals, strict=True)]
        unsampled = []
        for key, account in [*self._accounts.items()]:
            if account.claims:
                account.pay()
            # Time waits for a sample only while more of its kind keeps coming.
            may_wait = not account.claims and (account.is_growing or key[1] == _FAMILY)
            account.is_growing = False
            if not (may_wait and 0 < account.owed <= _MOST_CARRIED * account.interval):
                unsampled += [Unsampled(account.owed, account.origin, account.batch)] * bool(account.owed)
                del self._accounts[key]
        return shares, unsampled

    def outstanding(self) -> Iterator[Unsampled]:
        """What is still waiting for a sample."""
        return (Unsampled(each.owed, each.origin, each.batch) for each in self._accounts.values())

    def clear(self) -> None:
        self._accounts.clear()

    def _enter(self, batch: Batch, origin: Origin, interval: float) -> list[int]:
        interval = max(interval, batch.period)  # a batch can be brief, or all stalled
        enough = min(_OWN_ACCOUNT_TICKS * interval, _OWN_ACCOUNT_TIME)
        # An ended child's last moments come with its parent's batch, into the family's account.
        is_complete = not batch.is_last or origin.root is origin

        def account_for(tid: int, cpu: int) -> _Account | None:
            key = (origin.root.pid, tid) if tid == _FAMILY else (batch.pid, tid)
            if tid != _FAMILY and not (is_complete and (cpu >= enough or key in self._accounts)):
                return None
            account = self._accounts.get(key) or self._accounts.setdefault(
                key, _Account(origin.root if tid == _FAMILY else origin)
            )
            account.owed += cpu
            account.interval = max(account.interval, interval)
            account.is_growing = bool(cpu) and not batch.is_last
            account.batch = None if tid == _FAMILY else batch._replace(samples=())
            return account

        rest, own = batch.counted, {}
        for tid, cpu in batch.threads_cpu.items():
            if account := account_for(tid, cpu := min(cpu, rest)):
                own[tid], rest = account, rest - cpu
        process = account_for(_PROCESS, rest)
        family = account_for(_FAMILY, batch.reaped + (0 if process else rest))
        assert family
        shares = [0] * len(batch.samples)
        for index, sample in enumerate(batch.samples):
            if sample.state == State.RUNNING and sample.ticks:
                (own.get(sample.tid) or process or family).claims.append((shares, index, sample.ticks * interval))
        return shares
