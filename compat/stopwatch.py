"""Timing commands as a test bed's controller, on new connections."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from compat.harness import TESTBED, VENV, output_of


@dataclass
class Sample:
    """One run: all of its commands, started together."""

    seconds: float
    codes: list[int]
    outputs: list[str]
    connections: int
    own_megabytes: float
    tree_megabytes: float
    own_cpu_seconds: float


def read_megabytes(path: str, field: str) -> float:
    with suppress(OSError):
        if found := re.search(rf"^{field}:\s+(\d+) kB", Path(path).read_text(), re.MULTILINE):
            return int(found[1]) * 1024 / 1e6
    return 0


def process_tree(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from process_tree(int(child))


def watch_memory(process: subprocess.Popen[bytes]) -> tuple[float, float]:
    """The process's peak resident size, and its tree's with shared pages counted once."""
    own = tree = 0.0
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        began = time.perf_counter()
        sizes = (read_megabytes(f"/proc/{pid}/smaps_rollup", "Pss") for pid in process_tree(process.pid))
        tree = max(tree, sum(sizes))
        own = max(own, read_megabytes(f"/proc/{process.pid}/status", "VmHWM"))
        # Reading a large tree must not take the processor from it.
        time.sleep(max(0.002, 4 * (time.perf_counter() - began)))
    return own, tree


def cpu_seconds(pid: int) -> float:
    """Its children do not count."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def connections_opened() -> int:
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Tcp:"))
    return int(values[names.index("ActiveOpens")])


def stopwatch(commands: list[list[str]], folder: str, memory: bool) -> Sample:
    """Runs inside the bed, so that entering it is not timed."""
    with ExitStack() as stack:
        # A folder of its own keeps Ansible from reusing the last run's connections.
        os.environ["ANSIBLE_SSH_CONTROL_PATH_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        logs = [stack.enter_context(tempfile.TemporaryFile("w+", errors="replace")) for _ in commands]
        opened, start = connections_opened(), time.perf_counter()
        processes = [
            subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            for command, log in zip(commands, logs, strict=True)
        ]
        own, tree = watch_memory(processes[0]) if memory else (0, 0)
        os.waitid(os.P_PID, processes[0].pid, os.WEXITED | os.WNOWAIT)
        cpu = cpu_seconds(processes[0].pid)
        codes = [process.wait() for process in processes]
        seconds = time.perf_counter() - start
        for log in logs:
            log.seek(0)
        outputs = [log.read() for log in logs]
        return Sample(seconds, codes, outputs, connections_opened() - opened, own, tree, cpu)


def timed(bed: str, commands: list[list[str]], folder: Path, home: Path, memory: bool = False) -> Sample:
    request = json.dumps({"commands": commands, "folder": str(folder), "memory": memory})
    env = {"PATH": f"/usr/sbin:/usr/bin:/sbin:/bin:{VENV}/bin", "HOME": str(home), "LANG": "C.UTF-8"}
    env["APLOMB_PYTHON"] = str(VENV / "bin/python")
    timer = [sys.executable, "-m", "compat.stopwatch", request]
    return Sample(**json.loads(output_of(TESTBED, "exec", bed, *timer, env=env)))


def ansible_playbook(manner: str) -> list[str]:
    """The command that runs Ansible with `mitogen` or with `pipelining`."""
    settings = ["ANSIBLE_PIPELINING=1"]
    if manner == "mitogen":
        [plugins] = VENV.glob("lib/*/site-packages/ansible_mitogen/plugins/strategy")
        settings = ["ANSIBLE_STRATEGY=mitogen_linear", f"ANSIBLE_STRATEGY_PLUGINS={plugins}"]
    return ["env", *settings, str(VENV / "bin/ansible-playbook"), "--forks", "20"]


if __name__ == "__main__":
    print(json.dumps(asdict(stopwatch(**json.loads(sys.argv[1])))))
