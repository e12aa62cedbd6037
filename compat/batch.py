"""Renders many templates in one run of Aplomb or of ansible-playbook."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from compat.harness import VENV

ANSIBLE: list[str | Path] = [VENV / "bin/ansible-playbook"]
RESULTS = """{% for r in tried.results %}
{{ [r is failed, r.msg if r is failed else '%r' % (r.msg | first | default('<omitted>'),)] | to_json }}
{% endfor %}"""


@dataclass(frozen=True)
class Rendered:
    failed: bool
    text: str
    """The message of a failure, or Python's `repr` of the value, which shows its type."""


def run_playbook(
    tool: Sequence[str | Path], plays: object, folder: Path, *flags: str, **settings: str
) -> subprocess.CompletedProcess[str]:
    """With none of the user's settings, and with all that the run keeps inside the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ansible.cfg").write_text("")
    (folder / "play.yml").write_text(json.dumps(plays, ensure_ascii=False, indent=0))
    private = dict.fromkeys(["HOME", "APLOMB_STATE_DIR"], str(folder / "home"))
    env = {"PATH": os.defpath, "LANG": "C.UTF-8", "TZ": "UTC", **private, **settings}
    command = [*tool, "--inventory", "localhost,", "--connection", "local", *flags, "play.yml"]
    return subprocess.run(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def render(
    tool: Sequence[str | Path], templates: Sequence[str], folder: Path, variables: Mapping[str, object] = {}
) -> list[Rendered]:
    if not templates:
        return []
    named = {f"t{number}": template for number, template in enumerate(templates)}
    attempt = {"debug": {"msg": ["{{ lookup('vars', 't' ~ item) }}"]}, "loop": list(range(len(named)))}
    tasks = [
        {**attempt, "register": "tried", "ignore_errors": True},
        {"copy": {"content": RESULTS, "dest": str(folder / "results")}},
    ]
    play = {"hosts": "all", "gather_facts": False, "vars": {**variables, **named}, "tasks": tasks}
    (folder / "results").unlink(missing_ok=True)
    run = run_playbook(tool, [play], folder)
    if run.returncode:
        sys.exit(f"{run.stdout[-1000:]}{run.stderr[-2000:]}\n{tool[0]} ended with exit code {run.returncode}")
    return [Rendered(*json.loads(line)) for line in (folder / "results").read_text().splitlines()]
