"""Files from other profilers, as people save them."""

import gzip
import re
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci import programs
from ci.programs import PEERS
from sampler.readers import MAX_BYTES
from stillframe import Profile, ProfileError
from tests.harness import TARGETS, go_pprof, interpreter, made_profile, report, require, stillframe, times_of

FOLDED = "main;read a file;parse 3\nmain;计算 4\n"


def test_gos_own_profiles_give_the_figures_that_its_pprof_gives(tmp_path):
    subprocess.run([require(programs.go(), "Go"), "run", TARGETS / "profiled.go"], cwd=tmp_path, check=True)
    (tmp_path / "plain").write_bytes(gzip.decompress((tmp_path / "cpu.pprof").read_bytes()))
    for name, kind, unit in ("cpu.pprof", "cpu", "ns"), ("plain", "cpu", "ns"), ("heap.pprof", "inuse_space", "B"):
        top = go_pprof("-top", f"-unit={unit}", "-nodefraction=0", tmp_path / name)
        rows = re.findall(r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(\S+)", top, re.M)
        found = report(tmp_path / name)
        ours = {function: times for function, times in times_of(found["groups"][0]).items() if times[1]}
        assert found["type"] == kind and "main.spin" in ours
        assert ours == {function: (int(own), int(total)) for own, total, function in rows}
    assert report(tmp_path / "cpu.pprof", "--by", "tenant")["groups"][0]["label"] == "acme"


@pytest.mark.parametrize("peer", ["py-spy", "Austin", "CPython"])
def test_a_peers_text_is_read_with_its_functions_and_files(start, tmp_path, peer):
    require(programs.peers(), "py-spy and Austin")
    pid, path = start(interpreter("3.15" if peer == "CPython" else "3.12"), "busy.py").pid, tmp_path / "p"
    commands = {
        "py-spy": [f"{PEERS}/bin/py-spy record --pid {pid} -d 1 --threads --format raw -o {path}"],
        "Austin": [
            f"{PEERS}/austin -i 10ms -x 1 -o {path}.mojo -p {pid}",
            f"{PEERS}/bin/mojo2austin {path}.mojo {path}",
        ],
        "CPython": [f"{interpreter('3.15')} -m profiling.sampling attach -d 1 --collapsed -o {path} {pid}"],
    }
    for command in commands[peer]:
        subprocess.run(command.split(), capture_output=True)
    found = report(path)
    hottest = found["groups"][0]["functions"][0]
    assert hottest["function"] == "spin" and hottest["file"].endswith("busy.py")
    assert hottest["self"] > 0.9 * found["total"] > 0
    assert found["type"] == ("wall" if peer == "Austin" else "samples")


@pytest.mark.parametrize(
    "data",
    [
        FOLDED.encode(),
        FOLDED.replace("\n", "\r\n").encode("utf-8-sig"),
        FOLDED.replace("\n", "\r").encode(),
        FOLDED.rstrip().encode(),
        ("# taken on Monday\n\n" + FOLDED.replace("\n", "  \n\n")).encode(),
        FOLDED.replace(" 3", "\t3.0").encode(),
        gzip.compress(FOLDED.encode(), mtime=0),
    ],
)
def test_folded_text_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "p.txt").write_bytes(data)
    stacks = {tuple(x.function for x in each.stack): each.values for each in Profile.load(tmp_path / "p.txt").samples()}
    assert stacks == {("parse", "read a file", "main"): (3,), ("计算", "main"): (4,)}


@pytest.fixture(scope="module")
def pprof(tmp_path_factory):
    path = tmp_path_factory.mktemp("pprof") / "p.pb.gz"
    made_profile([(f"main;work{n}", n, {"n": str(n)}) for n in range(1, 9)]).write(path)
    return path


def test_a_bad_file_is_refused_with_its_cause(tmp_path, pprof):
    whole = pprof.read_bytes()
    causes = {
        b"": "empty",
        whole[:-20]: "cut off",
        gzip.decompress(whole)[:-9]: "damaged or cut off",
        whole[:-8] + bytes(8): "gzip data is damaged",
        b"main;work 3\nmain;wo": "line 2 ends in 'main;wo'",
        b"main 1.234\n": "not in a whole count",
        b"\x7fELF\x02\x01\x01\0": "neither pprof nor folded",
        b'{"shared": {}}': "made for a viewer",
        FOLDED.encode("utf-16"): "UTF-16",
    }
    for data, cause in causes.items():
        (tmp_path / "p").write_bytes(data)
        with pytest.raises(ProfileError, match=cause):
            Profile.load(tmp_path / "p")
    with open(tmp_path / "p", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    assert "over 1 GiB" in stillframe("report", tmp_path / "p", status=1).stderr
    assert "No such file" in stillframe("report", tmp_path / "q", status=1).stderr


@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_pprof_is_refused_or_read_and_never_crashes(pprof, damage):
    data = bytearray(gzip.decompress(pprof.read_bytes()))
    for at, byte in damage:
        data[at % len(data)] = byte
    (path := pprof.with_name("damaged")).write_bytes(data)
    with suppress(ProfileError):
        profile = Profile.load(path)
        assert sum(each.total for each in profile.group_by("n").values()) == profile.total
        assert profile.text("html")
