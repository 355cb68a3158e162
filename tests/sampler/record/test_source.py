"""--source: what gets into a page, and above all what does not."""

import gzip
import os
import tempfile
from pathlib import Path

import pytest

from stillframe.sampler.model.definitions import definitions_in, lines_of
from tests.harness import TARGETS, interpreter, let_tick, matrix, require_root, start_recording, stillframe, tool

NOBODY = 65534
WITH_PTRACE_ALONE = "--inh-caps=-all", "--bounding-set=-all,+sys_ptrace,+dac_read_search"


@pytest.fixture
def folder():
    """One that everyone may enter, unlike pytest's."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


def plant(path, mode=0o644, text="def secret():\n    return '{}'\n"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.format(f"TEXT-OF-{path.stem}"))
    path.chmod(mode)


def shown(page):
    return {word.partition("'")[0] for word in page.read_text().split("TEXT-OF-")[1:]}


@pytest.mark.parametrize("is_sidecar", [False, True])
def test_only_functions_in_files_that_the_targets_user_can_read_in_its_root(start, spawn, folder, is_sidecar):
    require_root()
    jail = folder / "jail"
    for name in "jail/public.py", "jail/changed.py", "jail/closed/inner.py", "outside.py":
        plant(folder / name)
    plant(jail / "roots.py", 0o600)
    plant(jail / "own.py", 0o600)
    os.chown(jail / "own.py", NOBODY, 0)
    plant(jail / "settings.py", text="secret = 1\nKEY = '{}'\n")
    plant(jail / "moved.py", text="\ndef secret():\n    return '{}'\n")
    plant(jail / "quoted.py", text='"""\ndef secret():\n    {}\'"""\n')
    plant(jail / "huge.py", text="def secret():\n    return '{}'\n" + "#\n" * (1 << 21))
    (jail / "closed").chmod(0o700)
    (jail / "absolute.py").symlink_to(folder / "outside.py")
    (jail / "relative.py").symlink_to("../outside.py")
    os.mkfifo(jail / "fifo.py")
    names = [f"/{each.relative_to(jail)}" for each in jail.rglob("*.py")] + ["/../outside.py", folder / "outside.py"]
    target = start(interpreter("3.12"), "naming_files.py", jail, NOBODY, *names)
    prefix = [tool("setpriv"), *WITH_PTRACE_ALONE] * is_sidecar
    flags = "--pid", target.pid, "--mode", "wall", "--source"
    recording = start_recording(spawn, folder / "p.html", *flags, prefix=prefix)
    let_tick(recording, 30)
    target.ask()  # it gives up root only now
    plant(jail / "changed.py")
    recording.terminate()
    said = recording.stderr.read()
    assert recording.wait() == 0 and "1 left out, as their file has changed" in said, said
    assert shown(folder / "p.html") == ({"public"} if is_sidecar else {"public", "own"})


@pytest.mark.parametrize("version", matrix(["3.9", "3.12", "3.15"], sampled=["3.9"]))
def test_a_launched_commands_source_is_in_the_page_alone_and_only_on_request(visit, spawn, tmp_path, version):
    require_root()
    script = (TARGETS / "naming_files.py").read_text().replace("time.sleep(600)\n\n", "return\n\n")
    (tmp_path / "shop.py").write_text(script, newline="\r\n")
    for name, *flags in ["plain.html"], ["p.html", "--source", "-o", "p.pb.gz"]:
        words = "--mode", "wall", "--", interpreter(version), "shop.py", "/", 0
        recording = start_recording(spawn, name, *flags, *words, cwd=tmp_path)
        recording.hear()
        let_tick(recording, 30)
        recording.ask()
        assert recording.wait() == 0
    page = visit(tmp_path / "p.html")
    page.locator("#functions").get_by_role("button", name="wait").click()
    code = page.locator("#source code").all_text_contents()
    assert (code[0], code[6], code[-1]) == (
        "    @identity",
        "        sys.stdin.readline()  # </script>",
        "        return",
    )
    assert page.locator("#source tr.sampled", has_text="readline").locator(".share").count() == 2
    assert "never sampled" not in (tmp_path / "p.html").read_text()
    assert b"readline" not in gzip.decompress((tmp_path / "p.pb.gz").read_bytes())
    stillframe("report", "p.pb.gz", "-o", "q.html", cwd=tmp_path)
    assert all("@identity" not in (tmp_path / each).read_text() for each in ("plain.html", "q.html"))


def test_source_is_refused_where_it_cannot_be_had():
    assert "Add -o FILE.html" in stillframe("record", "--source", "--pid", 2**22 + 1, status=2).stderr
    assert "Give --source to `record`" in stillframe("report", "--source", "p.pb.gz", status=2).stderr


def test_functions_are_found_in_any_encoding_and_in_newer_syntax():
    text = """# coding: latin-1
type Pair[T] = tuple[T, T]
\f
@first(
    1)
@second
async def café[T](one: T): return t"{f"{one}"}"
class A:
    def outer(self):
        def inner():
            pass

        # a comment at the end
    x = 1
def last(): pass"""
    found = [*definitions_in(lines_of(text.encode("latin-1")), float("inf"))]
    assert found == [("café", 4, 7), ("inner", 10, 11), ("outer", 9, 11), ("last", 15, 15)]
    assert lines_of(b"\xef\xbb\xbfa\r\nb\rc") == ["a\n", "b\n", "c"] and lines_of(b"\xff\0") == []
    assert not [*definitions_in(["def f():\n", " pass\n", " " + "x" * 20_000], float("inf"))]
