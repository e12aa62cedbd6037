"""The roles to try, as `roles.toml` describes them, and the project that is made around each."""

import json
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compat.harness import output_of

CATALOG = Path(__file__).with_name("roles.toml")


@dataclass(frozen=True)
class Role:
    """The head of `roles.toml` explains the fields."""

    name: str
    url: str
    commit: str
    check: str
    files: str
    edits: dict[str, str]
    path: str = "."
    units: str = ""
    prepare: str = ""
    packages: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    probes: list[str] = field(default_factory=list)
    accept: dict[str, str] = field(default_factory=dict)
    random: dict[str, str] = field(default_factory=dict)
    working: dict[str, str] = field(default_factory=dict)
    mask: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)

    def checkout_in(self, folder: Path) -> Path:
        """Ends the run unless the checkout is the very commit, unmodified."""
        checkout = folder / self.name
        git = ["git", "-C", str(checkout)]
        head = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True).stdout.strip()
        if head != self.commit or output_of(*git, "status", "--porcelain"):
            sys.exit(
                f"{checkout} is not a clean checkout of {self.commit}. Make one:\n"
                f"  git clone {self.url} {checkout} && git -C {checkout} checkout {self.commit}"
            )
        return checkout

    def write_project(self, checkout: Path, project: Path) -> None:
        (project / "roles").mkdir(parents=True)
        (project / "group_vars").mkdir()
        (project / "roles" / self.name).symlink_to(checkout / self.path)
        accept = [{"task": task, "reason": reason} for task, reason in self.accept.items()]
        documents = {
            "site.yml": [{"hosts": "fleet", "remote_user": "admin", "become": True, "roles": [self.name]}],
            "group_vars/fleet.yml": self.variables,
            "aplomb.yml": {"name": "trial", "drift": {"probes": self.probes, "accept": accept}},
        }
        for name, document in documents.items():
            (project / name).write_text(json.dumps(document, indent=2))
        settings = "".join(f"{key} = {value}\n" for key, value in self.settings.items())
        (project / "ansible.cfg").write_text(f"[defaults]\n{settings}")


def read_catalog() -> dict[str, Role]:
    return {name: Role(name, **fields) for name, fields in tomllib.loads(CATALOG.read_text()).items()}
