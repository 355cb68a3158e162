"""The names and types of the agent's metrics, on which dashboards depend."""

import re
import socket

from tests.harness import unique

COUNTERS = """samples dropped_samples held_seconds skipped_ticks unsampled_seconds cpu_seconds refused_targets
files_written write_failures files_given_up files_evicted pushes push_failures pushes_given_up"""
GAUGES = "targets rate_hertz buffer_bytes spooled_uploads"


def test_metrics_keep_their_names_and_types_and_each_backend_has_its_own_series(agent):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        backends = f"--push={url}/ingest", f'--push={url}/a"b\\/ingest'
        response = agent("--match", unique(), "--listen", 0, "--rate", 50, *backends).request("/metrics")
    text = response.data.decode()
    assert response.headers["Content-Type"] == "text/plain; version=0.0.4"
    assert dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.M)) == {
        **{f"stillframe_{name}_total": "counter" for name in COUNTERS.split()},
        **{f"stillframe_{name}": "gauge" for name in GAUGES.split()},
    }
    assert "\nstillframe_rate_hertz 50.0\n" in text
    assert re.findall(r"^stillframe_pushes_total(.*)", text, re.M) == [
        f'{{backend="{url}/ingest"}} 0.0',
        rf'{{backend="{url}/a\"b\\/ingest"}} 0.0',
    ]
