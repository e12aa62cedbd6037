"""What every kind of package holds, laid out as under `/usr`."""

import gzip
import re
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

from .commands import REPOSITORY, Failure, run
from .notices import NOTICES

COMPLETIONS = {
    "bash": "share/bash-completion/completions/{}",
    "fish": "share/fish/vendor_completions.d/{}.fish",
    "zsh": "share/zsh/site-functions/_{}",
}
SCHEMA = "share/aplomb/aplomb.schema.json"
LICENCES = ("LICENSE-APACHE", "LICENSE-MIT")
WORKSPACE = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]
VERSION: str = WORKSPACE["version"]
# As `readelf` names them.
MACHINES = {"Advanced Micro Devices X86-64": "x86_64", "AArch64": "aarch64"}


@dataclass(frozen=True)
class Packing:
    """Where packages go, and how."""

    out: Path
    # The time of every file.
    epoch: int
    level: int


@dataclass(frozen=True)
class Contents:
    """One program, with all that goes with it."""

    name: str
    folder: Path

    @property
    def program(self) -> Path:
        return self.folder / "bin" / self.name

    def files(self) -> dict[str, Path]:
        return files_under(self.folder)

    def summary(self) -> str:
        crate = self.name.removeprefix("aplomb").lstrip("-") or "cli"
        manifest = tomllib.loads((REPOSITORY / "crates" / crate / "Cargo.toml").read_text())
        return str(manifest["package"]["description"])

    def architecture(self) -> str:
        header = run("readelf", "--file-header", self.program, env={"LC_ALL": "C"})
        machine = re.findall(r"Machine: +(.*)", header)[0]
        if machine not in MACHINES:
            raise Failure(f"{self.name} is for {machine}, and releases are for x86_64 and aarch64")
        return MACHINES[machine]


def files_under(folder: Path) -> dict[str, Path]:
    return {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}


def mode_of(name: str) -> int:
    return 0o755 if Path(name).parent.name == "bin" else 0o644


def write(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def gzipped(content: bytes) -> bytes:
    return gzip.compress(content, mtime=0)


def gather(built: Path, folder: Path) -> Contents:
    contents = Contents(built.name, folder / built.name)
    name, root, program = contents.name, contents.folder, contents.program
    if not built.is_file():
        raise Failure(f"{built} is missing")
    program.parent.mkdir(parents=True)
    run("strip", "-o", program, built)
    if (version := run(program, "--version").strip()) != f"{name} {VERSION}":
        raise Failure(f"{built} is {version}, and this checkout is {VERSION}")
    run(program, "doc", "man", root / "share/man/man1")
    for shell, place in COMPLETIONS.items():
        write(root / place.format(name), run(program, "doc", "completions", shell))
    # Only this script's own build leaves the notices beside its programs.
    documents = [*(REPOSITORY / file for file in LICENCES), *built.parent.glob(NOTICES)]
    if name == "aplomb":
        write(root / SCHEMA, run(program, "doc", "schema"))
        documents += [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md"]
        shutil.copytree(REPOSITORY / "docs", root / "share/doc/aplomb/docs")
    else:
        documents.append(REPOSITORY / "release" / f"{name}.service")
    for document in documents:
        write(root / "share/doc" / name / document.name, document.read_bytes())
    return contents


def require_workers(program: Path, architectures: list[str]) -> None:
    held = run(program, "doc", "workers").split()
    if missing := [architecture for architecture in architectures if architecture not in held]:
        raise Failure(f"{program} holds no worker for {' or '.join(missing)}")
