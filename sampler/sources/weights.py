"""How much time each sample stands for. Weights come from measured time, never the nominal rate."""

from collections.abc import Sequence
from math import sqrt

from stillframe.attach.helper.messages import Batch
from stillframe.attach.helper.wire import State
from stillframe.sampler.sources.origin import Origin

_OWN_ACCOUNT_TICKS, _OWN_ACCOUNT_TIME = 4, 40_000_000
_MAX_PENDING_TICKS = 8  # by chance, this much CPU time goes without a sample once in 3,000 times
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


class Account:
    """CPU time that is owed to the samples of a thread, a process or a family."""

    def __init__(self, origin: Origin) -> None:
        self.origin, self.owed, self.interval, self.is_growing = origin, 0, 0.0, False
        self.batch: Batch | None = None  # the process's latest batch; None in a family's account
        # For each sample: the list and the index where its share goes, and the time that its ticks are worth.
        self.claims: list[tuple[list[int], int, float]] = []

    def pay(self) -> None:
        """Shares the time that is owed among the claims, up to the most that so many samples can stand for."""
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
        self.accounts: dict[tuple[int, int], Account] = {}  # between rounds, only those that still wait for a sample

    def share(
        self, batches: Sequence[tuple[Batch, Origin]], intervals: Sequence[float]
    ) -> tuple[list[list[int]], list[Account]]:
        """Returns the CPU time of each sample of each batch, and the closed accounts that still owe some."""
        shares = [self._enter(*each, interval) for each, interval in zip(batches, intervals, strict=True)]
        unsampled = []
        for key, account in [*self.accounts.items()]:
            if account.claims:
                account.pay()
            # Time is carried over to a later sample only in a family's account, or in one that is still growing.
            may_wait = not account.claims and (account.is_growing or key[1] == _FAMILY)
            account.is_growing = False
            if not (may_wait and 0 < account.owed <= _MAX_PENDING_TICKS * account.interval):
                unsampled += [account] * bool(account.owed)
                del self.accounts[key]
        return shares, unsampled

    def _enter(self, batch: Batch, origin: Origin, interval: float) -> list[int]:
        interval = max(interval, batch.period)  # a batch can be brief, or all stalled
        enough = min(_OWN_ACCOUNT_TICKS * interval, _OWN_ACCOUNT_TIME)
        # An ended child's last moments come with its parent's batch, into the family's account.
        is_complete = not batch.is_last or origin.root is origin

        def account_for(tid: int, cpu: int) -> Account | None:
            key = (origin.root.pid, tid) if tid == _FAMILY else (batch.pid, tid)
            if tid != _FAMILY and not (is_complete and (cpu >= enough or key in self.accounts)):
                return None
            account = self.accounts.get(key) or self.accounts.setdefault(
                key, Account(origin.root if tid == _FAMILY else origin)
            )
            account.owed += cpu
            account.interval = max(account.interval, interval)
            account.is_growing = bool(cpu) and not batch.is_last
            account.batch = None if tid == _FAMILY else batch._replace(samples=())
            return account

        rest, own = batch.cpu, {}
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
