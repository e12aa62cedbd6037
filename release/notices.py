"""The licences of the libraries that are compiled into the programs."""

import json
from collections import defaultdict
from pathlib import Path

from .commands import run

NOTICES = "THIRD-PARTY-NOTICES"
PREFACE = """The programs are built with the crates below and Rust's standard library (MIT OR Apache-2.0).
The workers also hold the GNU C Library (LGPL-2.1-or-later) of the system that built them.
"""


def licence_texts(folder: Path) -> list[str]:
    names = ("LICEN", "COPYING", "COPYRIGHT", "NOTICE")
    files = [path for path in folder.iterdir() if path.is_file() and path.name.upper().startswith(names)]
    return [path.read_text(errors="replace").strip() for path in sorted(files)]


def notices(target: str) -> str:
    flags = ["--locked", "--format-version", "1", "--filter-platform", target]
    packages = json.loads(run("cargo", "metadata", *flags))["packages"]
    listed, users = [], defaultdict(list)
    for package in filter(lambda package: package["source"], packages):
        name = f"{package['name']} {package['version']}"
        listed.append(f"{name}: {package['license'] or 'see its text'}\n")
        for text in licence_texts(Path(package["manifest_path"]).parent):
            users[text].append(name)
    texts = [f"{'=' * 80}\n{', '.join(names)}\n\n{text}\n" for text, names in users.items()]
    return "\n".join([PREFACE, "".join(listed), *texts])
