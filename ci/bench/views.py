"""Reading, reporting and the page, on large profiles."""

import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright

from ci.bench.profilers import STILLFRAME
from ci.bench.tables import print_table, spread
from stillframe import Profile


def _profile(samples: int) -> Profile:
    """Each sample has a stack of its own, 20 deep, among 5,000 functions."""
    chosen, profile = random.Random(1), Profile([("samples", "count"), ("cpu", "nanoseconds")])
    frames = [(f"function_{n}", f"/srv/shop/module_{n // 20}.py", n % 200 + 1) for n in range(5000)]
    for n in range(samples):
        path = [frames[(n // 4**level * 7919 + level) % len(frames)] for level in range(10)]
        labels = {"endpoint": f"/{chosen.randrange(20)}", "tenant": str(chosen.randrange(50))}
        profile.add(path + frames[:10], (1, 10**7), labels)
    return profile


def _of_a_service(samples: int) -> Profile:
    """The same stacks as wall time. Nine functions in ten are a library's, and every two samples are a trace."""
    profile = Profile([("samples", "count"), ("wall", "nanoseconds")])
    for n, sample in enumerate(_profile(samples).samples()):
        stack = [
            (name, file if line % 10 == 2 else f"/venv/site-packages{file}", line)
            for name, file, line, *_ in sample.stack
        ]
        state = (
            {"state": "blocked", "waits_for": "socket", "waits_on": f"10.0.0.{n % 7}:5432"}
            if n % 3
            else {"state": "running"}
        )
        profile.add(stack, sample.values, {**sample.labels, **state, "trace_id": f"{n // 2:032x}"})
    return profile


def _seconds(*words: object) -> float:
    began = time.monotonic()
    subprocess.run([STILLFRAME, *map(str, words)], check=True, capture_output=True)
    return time.monotonic() - began


def _page(path: Path, rounds: int) -> Iterator[tuple[str, str]]:
    drawn = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
    times: dict[str, list[float]] = {"open": [], "zoom": [], "filter": [], "invert": []}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(rounds):
            page = browser.new_page()
            page.goto(path.as_uri())
            times["open"].append(page.evaluate(f"{drawn}.then(() => performance.now())"))
            for name, selector in ("zoom", "#flame"), ("filter", "#labels .value"), ("invert", "#invert"):
                click = """const at = target.getBoundingClientRect(), began = performance.now();
                    const clientY = at.y + Math.min(12.5 * 19, at.height - 9);
                    target.dispatchEvent(new MouseEvent('click', {clientX: at.x + 9, clientY}));"""
                script = f"async target => {{ {click} await {drawn}; return performance.now() - began }}"
                times[name].append(page.locator(selector).first.evaluate(script))
            page.close()
    return ((name, spread(each, 0)) for name, each in times.items())


def report(rounds: int, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows, page = [], Path(scratch, "p.html")
        for samples in 100_000, 1_000_000:
            profile = _profile(samples)
            for name in "p.pb.gz", "p.folded", *["p.html"] * (samples == 100_000):
                profile.write(Path(scratch, name))
            del profile
            commands = (["p.pb.gz"], ["p.pb.gz", "--by", "endpoint"], ["p.folded"])
            rows.append([f"{samples:,}", *(f"{_seconds('report', Path(scratch, x[0]), *x[1:]):.1f}" for x in commands)])
        print_table("Seconds for `report`", ("samples", "pprof", "pprof, --by endpoint", "folded"), rows)
        _of_a_service(100_000).write(traced := Path(scratch, "traced.html"))
        steps = ((*one, other[1]) for one, other in zip(_page(page, rounds), _page(traced, rounds), strict=True))
        print_table("The page, with 100,000 distinct stacks, in ms", ("step", "CPU", "wall, with traces"), steps)
