"""Who can read what a store's writers make, and what they do on a volume that is full or read-only."""

import errno
import os
import signal
import socket
import stat
import struct
import sys
import tempfile
import time
from pathlib import Path

import pytest

from stillframe.sampler.errors import ProfileError
from stillframe.sampler.formats import files
from stillframe.sampler.sinks.archive import Archive
from stillframe.sampler.sinks.store.directory import Store
from tests.harness import made_profile, require_root, stillframe, tool, unique, wait_until

NOBODY, ALICE, BOB, TEAM = 65534, 4001, 4002, 4000
SPOOLED = "spool/backend"


@pytest.fixture
def place():
    """A directory that other users can reach, unlike pytest's."""
    require_root()
    with tempfile.TemporaryDirectory() as made:
        os.chmod(made, 0o755)
        yield Path(made)


def made(path, mode, user=0, group=0):
    path.mkdir()
    os.chown(path, user, group)
    path.chmod(mode)
    return path


def as_user(user, action, groups=(), umask=0o022):
    """Whether it went without an error. It forks, as our interpreter may lie where only root can start it."""
    if not (pid := os.fork()):
        try:
            os.setgroups(groups), os.setgid(user), os.setuid(user), os.umask(umask)
            action()
        except BaseException as error:
            print(repr(error), file=sys.stderr, flush=True)
            os._exit(1)
        os._exit(0)
    return os.waitpid(pid, 0)[1] == 0


def store_at(path):
    return Store(str(path), 3600, 1 << 30)


def put(store, size=1, within=""):
    return Path(store.put(store.name(time.time_ns(), 0, "cpu"), bytes(size), within))


def use(path):
    """Makes every kind of file and directory."""
    store = store_at(path)
    for within in "", "flight", SPOOLED:
        put(store, within=within)
    store.lock_file().close()


def modes(directory):
    return {oct(stat.S_IMODE(each.stat().st_mode)) for each in directory.rglob("*")}


def let_nobody_read_by_default(directory):
    entries = [(1, 7, -1), (2, 7, NOBODY), (4, 7, -1), (0x10, 7, -1), (0x20, 7, -1)]  # owner, user, group, mask, other
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    os.setxattr(directory, "system.posix_acl_default", acl)


@pytest.mark.parametrize("umask", [0, 0o777])
@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_all_that_we_make_is_ours_alone_and_a_users_directory_keeps_its_mode(place, umask, mode):
    given = made(place / "given", mode, ALICE)
    assert as_user(ALICE, lambda: (use(given), use(given / "a" / "b")), umask=umask)
    assert modes(given) == {"0o600", "0o700"} and stat.S_IMODE(given.stat().st_mode) == mode


def test_a_snapshot_is_private_and_an_output_follows_the_umask_unless_it_was_private(target, tmp_path):
    stillframe("snapshot", "--pid", target.pid, "--store", tmp_path / "s", "-d", 0.1, umask=0)
    assert modes(tmp_path) == {"0o600", "0o700"} and len([*(tmp_path / "s").iterdir()]) == 3
    (secret := tmp_path / "secret.folded").touch(0o600)
    stillframe("report", tmp_path / "s", "-o", shown := tmp_path / "shown.folded", umask=0o002)
    made_profile([("work", 1)]).write(secret)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (shown, secret)] == [0o664, 0o600] and secret.read_text()


@pytest.mark.parametrize("mode", [0o755, 0o2775])
def test_a_default_acl_lets_nobody_in(place, mode):
    let_nobody_read_by_default(given := made(place / "given", mode, group=TEAM))
    (given / "control").touch()
    use(given)
    readable = [each.name for each in given.rglob("*") if as_user(NOBODY, lambda: os.open(each, os.O_RDONLY))]  # noqa: B023
    assert readable == ["control"]


def test_a_setgid_directory_is_shared_by_the_writers_of_its_group(place):
    given = made(place / "given", 0o2770, group=TEAM)

    def use_and_send():
        use(given)
        store = store_at(given)
        assert [store.open(name, SPOOLED).read() for name in store.names(SPOOLED)] == [b"\0"] * 2
        assert len([each.read_bytes() for each in given.rglob("*.gz")]) == 6

    assert as_user(ALICE, lambda: use(given), [TEAM], 0o077) and as_user(BOB, use_and_send, [TEAM], 0o077)
    assert modes(given) == {"0o640", "0o660", "0o2770"} and len([*given.glob(".stillframe-lock*")]) == 1


def test_a_group_that_the_writer_is_not_in_can_read_and_not_write(place):
    given = made(place / "given", 0o2750, ALICE, TEAM)
    assert as_user(ALICE, lambda: use(given), umask=0o077)
    assert modes(given) == {"0o640", "0o2750"} and {each.stat().st_gid for each in given.rglob("*")} == {TEAM}


def test_a_stranger_who_made_the_store_first_gets_nothing(place):
    public = made(place / "public", 0o777)
    use(planted := made(public / "planted", 0o2777, NOBODY, NOBODY))
    assert {each.stat().st_mode & 0o077 for each in planted.rglob("*")} == {0}
    assert as_user(NOBODY, lambda: (public / "link").symlink_to(place))
    with pytest.raises(ProfileError, match="link is a link that belongs to another user"):
        store_at(public / "link" / "store")
    (public / "ours").symlink_to(place)
    assert put(store_at(public / "ours" / "store")).resolve().parent == place / "store"


@pytest.mark.parametrize("mode", [0o777, 0o2777])
@pytest.mark.parametrize("is_link", [False, True])
def test_a_strangers_subdirectory_is_neither_written_nor_pruned_nor_sent(place, mode, is_link):
    store, elsewhere = store_at(given := made(place / "given", mode, group=TEAM)), made(place / "elsewhere", 0o777)
    old = f"{SPOOLED}/20200101T000000.000Z_1ms_cpu_00000000-1.v1.pb.gz"

    def plant():
        for name in "flight", "spool":
            (given / name).rename(given / f"{name}-aside")
            (given / name).symlink_to(elsewhere) if is_link else (given / name).mkdir()
        (given / SPOOLED).mkdir()
        (given / old).touch()

    assert as_user(NOBODY, plant)
    archive = Archive(store, [], (warnings := []).append, str)
    for within in "flight", SPOOLED, "":
        archive.put(store.name(time.time_ns(), 0, "cpu"), b"secret", within)
    assert [each.parent for each in place.rglob("*.gz") if each.read_bytes()] == [given]
    assert (given / old).exists() and not store.names(SPOOLED) and "another user (65534)" in warnings[0]
    with pytest.raises(ProfileError, match=r"flight .* to another user"):
        store_at(given)


def test_the_agent_does_not_start_on_another_users_flight_directory(place):
    made(made(place / "given", 0o755, ALICE) / "flight", 0o755, ALICE)
    said = stillframe("agent", "--match", unique(), "--store", place / "given", status=1).stderr
    assert "flight belongs to another user (4001). Give --store" in said


def test_a_strangers_lock_and_files_are_passed_over(place):
    store = store_at(given := made(place / "given", 0o1777))
    ours, giant = put(store), given / str(store.name(time.time_ns() + 10**12, 0, "cpu"))
    assert as_user(NOBODY, lambda: (giant.touch(), os.truncate(giant, 2 << 30)))
    assert as_user(NOBODY, lambda: (given / ".stillframe-lock").symlink_to(place / "made-by-root"))
    store.prune()
    with store.lock_file() as lock:
        assert os.fstat(lock.fileno()).st_uid == 0
    assert ours.exists() and not (place / "made-by-root").exists()


@pytest.fixture
def volume(spawn, tmp_path):
    """Mounts a tmpfs with these options, or changes them. It lives only as long as its mount namespace."""
    require_root()
    (point := tmp_path / "mounted").mkdir()
    script = 'while read options; do mount -t tmpfs -o $again$options tmpfs "$0"; echo $?; again=remount,; done'
    holder = spawn(tool("unshare"), "--mount", "sh", "-c", script, point)
    (path := tmp_path / "store").symlink_to(f"/proc/{holder.pid}/root{point}")

    def mount(options):
        assert holder.ask(options) == 0
        return path

    return mount


@pytest.mark.parametrize("options", ["size=256k", "nr_inodes=16"])
def test_on_a_small_volume_the_oldest_go_also_for_the_spool_and_after_a_restart(volume, options):
    path, written = volume(options), []
    for _ in range(2):
        store = store_at(path)
        store.lock_file().close()
        for at in range(30):
            written.append(put(store, 5000 + at % 4 * 7000, ("", "flight", SPOOLED)[at % 3]))
            time.sleep(0.001)  # a name's time is in milliseconds
    left = [each for each in written if each.exists()]
    assert left == written[-len(left) :] and 8 <= len(left) < 16


def test_a_file_too_large_for_the_volume_deletes_nothing_and_holds_up_nothing(volume):
    archive = Archive(store := store_at(volume("size=256k")), [], (warnings := []).append, str)
    for size in 10, 10, 10, 1 << 20, 10:
        archive.put(store.name(time.time_ns(), 0, "cpu"), bytes(size))
        assert bool(archive.problem) == (size > 10)
    assert (len(store.names("")), archive.lost) == (4, 1) and "No space left" in warnings[0]


def test_the_store_is_not_emptied_for_room_that_someone_else_takes(volume):
    store = store_at(path := volume("size=1m"))
    held = [put(store, 4096).open() for _ in range(100)]  # what is still open frees nothing when it is deleted
    with pytest.raises(OSError, match="No space"):
        (path / "hog").write_bytes(bytes(1 << 20))
    archive = Archive(store, [], str, str)
    for _ in range(50):
        archive.put(store.name(time.time_ns(), 0, "cpu"), b"new")
    assert len(store.names("")) == 90 and "make room" in archive.problem
    (path / "hog").unlink()
    archive.put(store.name(time.time_ns(), 0, "cpu"), b"new")
    assert len(store.names("")) == 141 and not archive.problem
    for each in held:
        each.close()


def test_a_quota_is_a_full_volume_too(tmp_path, monkeypatch):
    create = files.create

    def create_within_quota(*arguments):
        if len([*tmp_path.iterdir()]) >= 3:
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        create(*arguments)

    monkeypatch.setattr(files, "create", create_within_quota)
    store = store_at(tmp_path)
    assert [each.exists() for each in [put(store) for _ in range(5)]] == [False, False, True, True, True]


def test_the_agent_counts_uploads_that_a_small_volume_pushes_out(agent, target, volume):
    volume("size=32k")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        backend = f"pyroscope+http://127.0.0.1:{refusing.getsockname()[1]}"
        running = agent("--pid", target.pid, "--period", 0.05, "--listen", 0, "--push", backend)
        running.says("the store's volume is full")
        running.says("the oldest files go before their time")
        assert running.metric("pushes_given_up_total") and running.metric("files_evicted_total")
        assert running.get("/healthz") and not running.metric("write_failures_total")


def test_on_a_read_only_store_over_its_size_the_agent_goes_on_and_says_why(agent, target, volume):
    volume("size=8m")
    running = agent("--pid", target.pid, "--period", 0.05, "--listen", 0, "--max-size", "1MiB")

    def is_stopped_between_writes():
        running.process.send_signal(signal.SIGCONT)
        time.sleep(0.01)
        running.process.send_signal(signal.SIGSTOP)
        os.waitpid(running.process.pid, os.WUNTRACED)
        return not [*running.store.glob(".stillframe-*")]  # with a file open for writing, a remount fails

    wait_until(is_stopped_between_writes)
    fillers = [put(store_at(running.store), 1 << 20) for _ in range(3)]
    volume("ro")
    running.process.send_signal(signal.SIGCONT)
    # Up to two of these periods began before the fillers, and are pruned with them. The third has to be kept.
    wait_until(lambda: running.metric("write_failures_total") >= 3)
    assert b"Read-only file system" in running.get("/healthz", 503)
    writable_since = time.time_ns()
    volume("rw")
    wait_until(lambda: running.request("/healthz").data == b"ok\n", "health")
    wait_until(lambda: not any(each.exists() for each in fillers), "the store to be pruned")
    assert any(each.message.time_nanos + each.message.duration_nanos < writable_since for each in running.stop())
