"""A fresh host with one role's project, and the ways to run things against it."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from compat.harness import TESTBED, output_of, test_bed
from compat.roles import snapshot
from compat.roles.catalog import Role
from compat.roles.packages import local_source
from compat.stopwatch import Sample, timed

CHECK_SECONDS = 60
ON_DEMAND = ("systemd-timedated.", "systemd-hostnamed.", "user@", "user-runtime-dir@")
OFFER_PACKAGES = (
    "echo 'deb [trusted=yes] file:/srv/more ./' >/etc/apt/sources.list.d/more.list; apt-get -qq update"
)
# Whether `cache_valid_time` has passed must not depend on when the image was built.
AGE_LISTS = "touch -d 2000-01-01 /var/lib/apt/lists"


class Fault(Exception):
    """A check did not hold. The message says how."""


@dataclass(frozen=True)
class Host:
    role: Role
    bed: str
    project: Path
    home: Path
    image: Path
    logs: Path

    def shell(self, script: str) -> str:
        command = [str(TESTBED), "shell", self.bed, "h1", "bash", "-ec", script]
        run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if run.returncode:
            raise Fault(
                f"`{script}` ended with exit code {run.returncode}\n{(run.stdout + run.stderr)[-1000:]}"
            )
        return run.stdout

    def run(self, log: str, command: list[str], code: int = 0) -> Sample:
        """Runs a command as the controller, on new connections."""
        sample = timed(self.bed, [command], self.project, self.home)
        (self.logs / f"{log}.log").write_text(sample.outputs[0])
        if sample.codes != [code]:
            raise Fault(f"{log} ended with exit code {sample.codes[0]}\n{sample.outputs[0][-3000:]}")
        return sample

    def check_service(self) -> None:
        """A service may still be starting."""
        tries = f"until {self.role.check}; do sleep 0.5; done >/dev/null"
        self.shell(f"timeout {CHECK_SECONDS} bash -c {shlex.quote(tries)}")

    def snapshot(self) -> snapshot.Snapshot:
        bed = Path(output_of(TESTBED, "exec", self.bed, "printenv", "TESTBED_DIR"))
        # Listed as a file, so that it is compared like one.
        units = self.shell("systemctl list-units --plain --no-legend --state=active,failed '*.service'")
        states = [" ".join(line.split()[:3]) for line in units.splitlines() if not line.startswith(ON_DEMAND)]
        return snapshot.take(bed / "h1/upper", self.image) | {"the services": states}


def recap(sample: Sample) -> str:
    found = re.search(r"^h1 +: (ok=.*)", sample.outputs[0], re.MULTILINE)
    if not found:
        raise Fault(f"there is no recap\n{sample.outputs[0][-3000:]}")
    return " ".join(found[1].split())


@contextmanager
def fresh_host(role: Role, checkout: Path, scratch: Path) -> Iterator[Host]:
    image, folder = Path(output_of(TESTBED, "image")) / "root", scratch / role.name
    source = local_source(role.packages, image, scratch) if role.packages else None
    # `ansible_managed` may name the template's path, so every run has the project in one place.
    shutil.rmtree(folder / "project", ignore_errors=True)
    role.write_project(checkout, folder / "project")
    with test_bed("roles", 1) as bed, tempfile.TemporaryDirectory() as home:
        host = Host(role, bed, folder / "project", Path(home), image, folder)
        if source:
            root = Path(output_of(TESTBED, "root", bed, "h1"))
            shutil.copytree(source, root / "srv/more", ignore=shutil.ignore_patterns("partial", "lock"))
            host.shell(OFFER_PACKAGES)
        host.shell(f"{role.prepare}\n{AGE_LISTS}")
        yield host
