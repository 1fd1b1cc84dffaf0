import pytest

from alberti import machine

JOB = "slurm/uid_7/job_9"
VERSION_1 = f"5:memory:/{JOB}/step_0\n3:cpu,cpuacct:/{JOB}/step_0\n1:name=systemd:/other\n0::/\n"
NO_LIMIT = "9223372036854771712"


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            VERSION_1,
            {
                "memory/memory.limit_in_bytes": NO_LIMIT,
                f"memory/{JOB}/memory.limit_in_bytes": "4096",
                f"memory/{JOB}/step_0/memory.limit_in_bytes": NO_LIMIT,
                "memory/other/memory.limit_in_bytes": "1",
                f"cpu/{JOB}/cpu.cfs_quota_us": "300000",
                f"cpu/{JOB}/cpu.cfs_period_us": "100000",
                f"cpu/{JOB}/step_0/cpu.cfs_quota_us": "-1",
                f"cpu/{JOB}/step_0/cpu.cfs_period_us": "100000",
            },
        ),
        (  # A container is told the host's path, but its own group is mounted as the root.
            VERSION_1,
            {
                "memory/memory.limit_in_bytes": "4096",
                "cpu/cpu.cfs_quota_us": "300000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
        (
            f"0::/{JOB}\n",
            {
                "slurm/memory.max": "4096",
                f"{JOB}/memory.max": "max",
                f"{JOB}/cpu.max": "350000 100000",
            },
        ),
    ],
)
def test_a_limit_anywhere_above_the_process_binds(tmp_path, monkeypatch, own, files):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    assert (machine.memory_limit(), machine.cpu_count()) == (4096, 3)
