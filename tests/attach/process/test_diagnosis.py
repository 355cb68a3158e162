"""What is said when the waits of another user's threads cannot be read."""

from tests.attach.cpython.test_anywhere import as_nobody, without_capabilities
from tests.harness import stillframe


def test_without_cap_dac_read_search_doctor_gives_the_remedy_and_a_command_warns_once(spawn, tmp_path):
    pid, few = as_nobody(spawn, "deadlocking.py").pid, without_capabilities("sys_ptrace")
    said = stillframe("doctor", "--pid", pid, prefix=few).stdout
    assert "warning  waits " in said and "--cap-add DAC_READ_SEARCH" in said
    enough = without_capabilities("sys_ptrace", "dac_read_search")
    assert "ok       waits " in stillframe("doctor", "--pid", pid, prefix=enough).stdout
    both = "snapshot", "--pid", pid, "--store", tmp_path, "-d", 0.1, "--mode", "wall"  # a recording and a dump
    assert stillframe(*both, prefix=few).stderr.count("add CAP_DAC_READ_SEARCH") == 1
