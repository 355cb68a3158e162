import os
import random
import signal
import sys
import threading
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from stillframe import Profile, StringStore
from stillframe.sampler.model.data import Table

TEXTS = st.sampled_from(["", "a", "b", "c", "d", "计算", "\udcff"])
MAX_ID = 12
IDS = st.integers(-1, MAX_ID + 1)


class StoreMachine(RuleBasedStateMachine):
    """The model is two dicts. Two profiles are written in turn, each beside a twin that gets plain strings."""

    def __init__(self):
        super().__init__()
        self.store = StringStore(max_id=MAX_ID)
        self.texts, self.counts, self.issued = {0: ""}, Counter(), {0}
        self.profiles = [(Profile(), Profile()), (Profile(), Profile())]

    @rule(texts=st.lists(TEXTS, max_size=4), singly=st.booleans())
    def intern(self, texts, singly):
        def act():
            return [self.store.intern(*texts)] if singly and len(texts) == 1 else self.store.intern_all(iter(texts))

        if len(self.issued) - 1 + len(set(texts) - set(self.texts.values())) > MAX_ID:
            with pytest.raises(OverflowError):
                act()
            return
        for text, id_ in zip(texts, act(), strict=True):
            if text in self.texts.values():
                assert self.texts[id_] == text
            else:
                assert id_ not in self.issued
            self.texts[id_] = text
            self.issued.add(id_)
            self.counts[id_] += 1

    @rule(ids=st.lists(IDS, max_size=3))
    def unintern(self, ids):
        wanted = Counter(filter(None, ids))
        if not wanted.keys() <= self.texts.keys():
            with pytest.raises(KeyError, match="unknown, or was freed"):
                self.store.unintern_all(ids)
        elif not wanted <= self.counts:
            with pytest.raises(ValueError, match="more often"):
                self.store.unintern_all(ids)
        else:
            self.store.unintern(*ids) if len(ids) == 1 else self.store.unintern_all(ids)
            self.counts -= wanted

    @rule()
    def release_everything(self):
        self.unintern([*self.counts.elements()])

    @rule()
    def advance_generation(self):
        kept = {id_: text for id_, text in self.texts.items() if self.counts[id_] or not id_}
        assert self.store.advance_generation() == len(self.texts) - len(kept)
        self.texts = kept

    @rule(which=st.integers(0, 1), ids=st.lists(st.integers(0, 5), min_size=4, max_size=4))
    def add_a_sample(self, which, ids):
        by_ids, plain = self.profiles[which]
        if not set(ids) <= self.texts.keys():
            with pytest.raises(KeyError):
                by_ids.add_ids(self.store, [(ids[0], ids[1], 1)], labels={ids[2]: ids[3]})
            return
        texts = [self.texts[id_] for id_ in ids]
        by_ids.add_ids(self.store, [(ids[0], ids[1], 1)], labels={ids[2]: ids[3]})
        plain.add([(texts[0], texts[1], 1)], labels={texts[2]: texts[3]})

    @invariant()
    def agrees_with_the_model(self):
        assert len(self.store) == len(self.texts) - 1
        for id_ in range(-1, MAX_ID + 2):
            if id_ in self.texts:
                assert self.store.get(id_) == self.texts[id_]
            else:
                with pytest.raises(KeyError):
                    self.store.get(id_)
        for by_ids, plain in self.profiles:
            assert [*by_ids.samples()] == [*plain.samples()]


TestStoreAgainstAModel = StoreMachine.TestCase
TestStoreAgainstAModel.settings = settings(max_examples=50)


def test_what_is_no_string_is_refused_and_changes_nothing():
    store = StringStore()
    for texts in ["a", 1], ["a", b"b"], ["a", []], "ab":
        with pytest.raises(TypeError):
            store.intern_all(texts)
    assert len(store) == 0 and store.intern("z") == 1


def test_a_repeated_id_is_not_hashed_again(monkeypatch):
    store, profile, hashed, intern = StringStore(), Profile(), [], Table.intern
    monkeypatch.setattr(Table, "intern", lambda table, item: hashed.append(item) or intern(table, item))
    function, file = store.intern_all(["f", "f.py"])
    for line in range(5):
        profile.add_ids(store, [(function, file, line)])
    assert [item for item in hashed if isinstance(item, str)] == ["f", "f.py"]


@pytest.fixture
def hasty_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def test_threads_share_a_store_and_write_their_profiles_at_once(hasty_switches):
    store, results = StringStore(), {}

    def work(seed):
        chance, by_ids, plain = random.Random(seed), Profile(), Profile()
        for _ in range(2000):
            texts = [f"s{chance.randrange(30)}" for _ in range(2)]
            ids = store.intern_all(texts)
            by_ids.add_ids(store, [(*ids, 1)])
            plain.add([(*texts, 1)])
            store.unintern_all(ids)
            if chance.random() < 0.1:
                store.advance_generation()
        results[seed] = [*by_ids.samples()] == [*plain.samples()]

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    store.advance_generation()
    assert results == dict.fromkeys(range(4), True) and len(store) == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_an_empty_store_even_if_the_lock_was_held():
    store = StringStore()
    old = store.intern("the parent's")
    with store._lock:
        if not (child := os.fork()):
            status = 1
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                with pytest.raises(KeyError):
                    store.get(old)
                status = int(not (store.intern("the child's") > old and len(store) == 1))
            finally:
                os._exit(status)
    assert os.waitpid(child, 0)[1] == 0 and store.get(old) == "the parent's"
