"""What the compatibility run and the benchmark share: the program, test hosts and tables."""

import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
TESTBED = REPOSITORY / "tests/hosts/testbed"
VENV = Path(os.environ.get("APLOMB_TEST_VENV", REPOSITORY / ".venv"))
TOOLS = Path(os.environ.get("APLOMB_TEST_TOOLS", REPOSITORY / ".tools")).resolve()

_bed_numbers = itertools.count()


def output_of(*command: str | Path, cwd: Path = REPOSITORY, env: dict[str, str] | None = None) -> str:
    """What a command prints. Its failure ends this program."""
    run = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    )
    if run.returncode:
        sys.exit(f"{command[0]} ended with exit code {run.returncode}")
    return run.stdout.strip()


def release_build(package: str = "aplomb") -> Path:
    cargo = ["cargo", "build", "--release", "--package", package, "--message-format=json-render-diagnostics"]
    messages = map(json.loads, output_of(*cargo).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def installed_version(package: str) -> str:
    script = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"
    return output_of(VENV / "bin/python", "-c", script, package)


@contextmanager
def test_bed(purpose: str, hosts: int, *options: str) -> Iterator[str]:
    """Boots hosts that end with this block or this process, and gives the bed's name."""
    name = f"{purpose}-{os.getpid()}-{next(_bed_numbers)}"
    output_of(TESTBED, "up", name, str(hosts), *options, "--owner", str(os.getpid()))
    try:
        yield name
    finally:
        output_of(TESTBED, "down", name)


def markdown_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def download(requirement: str, folder: Path, *options: str) -> Path:
    """One archive from PyPI, unless the folder has it already."""
    if not any(folder.glob("*")):
        pip: list[str | Path] = [VENV / "bin/python", "-m", "pip", "download", "--quiet", "--no-deps"]
        output_of(*pip, *options, "--dest", folder, requirement)
    [archive] = folder.iterdir()
    return archive
