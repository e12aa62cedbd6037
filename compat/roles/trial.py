"""One role under both tools."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compat.harness import installed_version
from compat.part import Setting, progress
from compat.roles import snapshot
from compat.roles.catalog import Role
from compat.roles.host import Fault, Host, fresh_host, recap
from compat.roles.timing import Times, measure
from compat.stopwatch import Sample, ansible_playbook

CHECKS = {
    "same": "Same recap and files",
    "service": "Service works",
    "again": "Ansible then changes nothing",
    "drift": "`drift` agrees",
    "time": "Converged run",
    "edits": "Hand edits found",
}
COMMAND_MODULES = {"command", "shell", "raw", "script"}
LISTED_KINDS = {"accepted", "action", "update-available"}


@dataclass
class Result:
    role: Role
    cells: dict[str, str] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    times: Times | None = None


def json_objects(sample: Sample) -> list[Any]:
    """Warnings share the output, and none of their lines starts with a brace."""
    text, decoder = "\n" + sample.outputs[0], json.JSONDecoder()
    starts = (at + 1 for at in range(len(text)) if text.startswith("\n{", at))
    return [decoder.raw_decode(text, start)[0] for start in starts]


def require_same(what: str, expected: str, found: str) -> None:
    if expected != found:
        raise Fault(f"{what}\n    Ansible: {expected}\n    Aplomb:  {found}")


class Trial:
    def __init__(self, role: Role, checkout: Path, setting: Setting) -> None:
        self.role, self.checkout, self.setting = role, checkout, setting
        self.result = Result(role)
        self.apply = [str(setting.aplomb), "apply", "site.yml"]
        self.drift = [str(setting.aplomb), "drift", "site.yml", "--format", "json"]
        self.ansible = [*ansible_playbook("pipelining"), "site.yml"]

    def run(self, checks: list[str]) -> Result:
        try:
            reference = self.reference() if "same" in checks else {}
            with fresh_host(self.role, self.checkout, self.setting.scratch) as host:
                first = host.run("aplomb", self.apply)
                steps: dict[str, Callable[[], str]] = {
                    "service": lambda: self.service(host),
                    "same": lambda: self.same(host, first, reference),
                    "drift": lambda: self.agrees(host),
                    "again": lambda: self.again(host),
                    "time": lambda: self.time(host),
                    "edits": lambda: self.edits(host),
                }
                for name in (name for name in steps if name in checks):
                    self.attempt(name, steps[name])
        except Fault as fault:
            progress(f"{self.role.name}: {fault}")
            self.result.failed.update(checks)
        return self.result

    def attempt(self, name: str, step: Callable[[], str]) -> None:
        try:
            self.result.cells[name] = step()
            progress(f"{self.role.name}: {CHECKS[name]}: {self.result.cells[name]}")
        except Fault as fault:
            progress(f"{self.role.name}: {CHECKS[name]}: NO: {fault}")
            self.result.failed.add(name)

    def reference(self) -> dict[str, Any]:
        """What Ansible makes of a fresh host. It is kept for as long as its inputs stay the same."""
        role = self.role
        inputs = [
            role.commit,
            role.variables,
            role.packages,
            role.settings,
            installed_version("ansible-core"),
        ]
        digest = hashlib.sha256(json.dumps([*inputs, *role.prepare.splitlines()]).encode()).hexdigest()[:16]
        kept = self.setting.scratch / role.name / f"reference-{digest}.json"
        if not kept.exists():
            with fresh_host(role, self.checkout, self.setting.scratch) as host:
                counts = recap(host.run("ansible", self.ansible))
                host.check_service()
                kept.write_text(json.dumps({"recap": counts, "files": host.snapshot()}))
        return dict(json.loads(kept.read_text()))

    def service(self, host: Host) -> str:
        host.check_service()
        return "yes"

    def same(self, host: Host, first: Sample, reference: dict[str, Any]) -> str:
        host.check_service()
        if differences := snapshot.differences(reference["files"], host.snapshot(), self.role):
            raise Fault("\n  ".join(["- is Ansible's, + is Aplomb's", *differences]))
        require_same("the recaps differ", reference["recap"], recap(first))
        ok, changed = (count.split("=")[1] for count in recap(first).split()[:2])
        return f"yes: {ok} ok, {changed} changed"

    def again(self, host: Host) -> str:
        before = host.snapshot()
        counts = recap(host.run("ansible-again", self.ansible))
        if differences := snapshot.differences(before, host.snapshot(), self.role):
            raise Fault("\n  ".join(["- is before, + is after", *differences]))
        if " changed=0 " not in counts:
            raise Fault(counts)
        require_same("the converged recaps differ", counts, recap(host.run("aplomb-again", self.apply)))
        return "yes"

    def agrees(self, host: Host) -> str:
        host.run("drift", self.drift)
        listed = [*self.role.probes, *self.role.accept]
        events = json_objects(host.run("tasks", [*self.apply, "--check", "--format", "json"]))
        for task in (event for event in events if event["event"] == "task"):
            is_command = task["module"].rsplit(".", 1)[-1] in COMMAND_MODULES
            if not is_command and task["name"].split(" : ", 1)[-1] in listed:
                raise Fault(f"`{task['name']}` is listed, and is no command")
        counts = {"as probes": len(self.role.probes), "accepted": len(self.role.accept)}
        return ", ".join(["yes", *(f"{count} {how}" for how, count in counts.items() if count)])

    def time(self, host: Host) -> str:
        self.result.times = measure(host, self.apply, self.setting.options.repetitions)
        if not self.result.times.is_on_target():
            self.result.failed.add("time")
        return " | ".join(self.result.times.cells())

    def edits(self, host: Host) -> str:
        for script in self.role.edits.values():
            host.shell(script)
        [report] = json_objects(host.run("drift-edited", self.drift, code=2))
        findings = [finding for finding in report["findings"] if finding["kind"] not in LISTED_KINDS]
        found = sorted(f"{finding['kind']} {finding['resource'] or finding['task']}" for finding in findings)
        expected = sorted(f"edited {resource}" for resource in self.role.edits)
        if found != expected:
            raise Fault(f"expected {expected}\n    found {found}")
        return f"{len(found)} of {len(expected)}"
