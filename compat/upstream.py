"""Plays integration targets from ansible-core's source archive, unmodified, inside a test host."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compat.harness import TESTBED, VENV, download, installed_version, markdown_table, output_of, test_bed
from compat.part import Part, Report, Setting, progress

LEAST_PASSING = 0.9
TARGET_SECONDS = 1200
HOME = "/srv/upstream"
# Each target gets a folder and a ledger of its own. The arguments are its name and the command that plays it.
PLAY = f"""
export OUTPUT_DIR=/var/tmp/output/$1 ANSIBLE_ROLES_PATH={HOME}/targets APLOMB_STATE_DIR=/var/lib/aplomb-$1
mkdir -p "$OUTPUT_DIR" && cd {HOME} || exit
echo "[{{hosts: testhost, roles: [$1]}}]" >play.yml
echo 'testhost ansible_connection=local ansible_python_interpreter=/usr/bin/python3' >inventory
shift
exec timeout {TARGET_SECONDS} "$@" -i inventory -e "output_dir=$OUTPUT_DIR" play.yml
"""

# By the place of the failure, so that a new one is never put down to an old cause.
CAUSES = {
    "lineinfile/tasks/main.yml:916": "compares a warning word for word",
    "templating/tasks/plugin_errors.yml:6": "compares the words of errors, and reads Python exceptions",
    "failed_when/tasks/main.yml:49": "expects a result of 2.19 that 2.22 changed",
    "find/tasks/main.yml:209": "expects a message of 2.19 that 2.22 changed",
    "loops/tasks/main.yml:391": "expects a result of 2.19 that 2.22 changed",
}

Event = dict[str, Any]


@dataclass
class Outcome:
    target: str
    cause: str = ""
    """Why it failed. Empty for a pass."""
    tasks: set[int] = field(default_factory=set)
    bridged_tasks: set[int] = field(default_factory=set)
    plugins: list[str] = field(default_factory=list)


def describe_failure(task: Event, result: Event) -> str:
    values, source = result.get("result", {}), task["source"] or {"file": "?", "line": 0}
    said = result.get("error", {}).get("message") or values.get("assertion") or values.get("msg")
    return f"{source['file'].removeprefix('targets/')}:{source['line']}: {' '.join(str(said).split())[:200]}"


def judge(target: str, code: int, events: list[Event]) -> Outcome:
    """A pass needs exit code 0, a complete run, and tasks of the target itself that were not skipped."""
    outcome, tasks, failures, summary = Outcome(target), {}, [f"exit code {code}"], {}
    for event in events:
        match event["event"]:
            case "task":
                tasks[event["task"]] = event
            case "item" | "result" if event["status"] != "skipped":
                outcome.tasks.add(event["task"])
                if event.get("bridged"):
                    outcome.bridged_tasks.add(event["task"])
                if event["status"] != "ok" and not event.get("ignored") and not event.get("loop"):
                    failures.append(describe_failure(tasks[event["task"]], event))
            case "error":
                failures.append(describe_failure(event, {"error": event}))
            case "summary":
                summary = event
    outcome.plugins = summary.get("bridged", [])
    sources = (tasks[number]["source"] for number in outcome.tasks)
    if code or not summary.get("complete"):
        outcome.cause = failures[-1]
    elif not any(source and source["file"].startswith(f"targets/{target}/") for source in sources):
        outcome.cause = "none of its tasks ran"
    return outcome


def unpack_targets(scratch: Path, version: str) -> None:
    archive = download(f"ansible-core=={version}", scratch / version, "--no-binary", "ansible-core")
    members = ["--strip-components=3", "--wildcards", "*/test/integration/targets"]
    output_of("tar", "--extract", "--file", archive, "--directory", scratch, *members)


def python_folders() -> Iterator[str]:
    """What the bridge needs in a host, at the same paths. A system's own Python is there already."""
    yield str(VENV.resolve())
    base = output_of(VENV / "bin/python", "-c", "import sys; print(sys.base_prefix)")
    if base != "/usr":
        yield base


def send(bed: str, destination: str, *members: str | Path) -> None:
    with subprocess.Popen(["tar", "--create", *members], stdout=subprocess.PIPE) as packer:
        unpack = f"mkdir -p {destination} && tar --extract --no-same-owner --directory {destination}"
        subprocess.run([TESTBED, "shell", bed, "h1", "sh", "-c", unpack], stdin=packer.stdout, check=True)
    if packer.returncode:
        sys.exit("tar could not read what the host needs")


def furnish(bed: str, setting: Setting) -> None:
    send(bed, HOME, "--directory", setting.scratch, "targets")
    send(bed, HOME, "--dereference", "--directory", setting.aplomb.parent, setting.aplomb.name)
    unused = [
        "site-packages/ansible_collections",
        "ansible_test",
        "mypy*",
        "ruff",
        "*.a",
        "python3.??/test",
        "*.opt-?.pyc",
    ]
    folders = (folder.lstrip("/") for folder in python_folders())
    send(bed, "/", *(f"--exclude={name}" for name in unused), "--directory", "/", *folders)


def play(bed: str, target: str, setting: Setting) -> Outcome:
    python = f"APLOMB_PYTHON={VENV.resolve()}/bin/python"
    command = ["env", python, f"./{setting.aplomb.name}", "apply", "--format", "json", "-v"]
    run = subprocess.run(
        [TESTBED, "shell", bed, "h1", "sh", "-c", PLAY, "sh", target, *command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    (setting.scratch / f"{target}.jsonl").write_text(run.stdout)
    outcome = judge(target, run.returncode, [json.loads(line) for line in run.stdout.splitlines()])
    progress(f"{target}: {outcome.cause or 'pass'}")
    return outcome


def native_share(outcomes: list[Outcome]) -> str:
    tasks = sum(len(outcome.tasks) for outcome in outcomes)
    native = tasks - sum(len(outcome.bridged_tasks) for outcome in outcomes)
    return f"{native} of {tasks} ({native * 1000 // max(tasks, 1) / 10:g}%)"


def row(outcome: Outcome) -> list[str]:
    place = outcome.cause.partition(": ")[0]
    cause = f"`{place}` {CAUSES[place]}" if place in CAUSES else outcome.cause
    result = f"**fail**: {cause}" if cause else "pass"
    return [f"`{outcome.target}`", result, native_share([outcome]), ", ".join(outcome.plugins)]


def run(setting: Setting) -> Report:
    if os.geteuid() != 0:
        sys.exit("test hosts need root")
    version = installed_version("ansible-core")
    unpack_targets(setting.scratch, version)
    with test_bed("upstream", 1) as bed:
        furnish(bed, setting)
        outcomes = [play(bed, target, setting) for target in setting.options.targets]
    passed = sum(not outcome.cause for outcome in outcomes)
    table = markdown_table(["Target", "Result", "Tasks run natively", "In Python"], map(row, outcomes))
    total = (
        f"{passed} of {len(outcomes)} targets of ansible-core {version} pass. "
        f"Of their tasks, {native_share(outcomes)} ran natively."
    )
    return Report(f"{total}\n\n{table}", passed >= LEAST_PASSING * len(outcomes))


def add_options(group: argparse._ArgumentGroup) -> None:
    listed = Path(__file__).with_name("targets.txt").read_text().split()
    group.add_argument("--targets", nargs="+", default=listed, metavar="NAME", help="default: targets.txt")


PART = Part("Ansible's own integration targets, in a test host. Needs root.", run, add_options)
