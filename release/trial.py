"""`--check`: installs each release file as a user would, and runs the main job with it on a test host."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .commands import REPOSITORY, Failure, Word, run, say
from .contents import COMPLETIONS, SCHEMA, write

TESTBED = REPOSITORY / "tests/hosts/testbed"
DRIFT = 2
PLAY = """
- hosts: h1
  remote_user: admin
  become: true
  tasks:
  - copy: {content: "{{ part }} on {{ ansible_architecture }}", dest: "/etc/tried-{{ part }}", mode: "0644"}
  - lineinfile: {path: /etc/tried, line: "{{ part }}", create: true}
  - user: {name: "tried-{{ part }}", create_home: false}
  - service: {name: cron, state: started, enabled: true}
  - command: {cmd: "touch /run/tried-{{ part }}", creates: "/run/tried-{{ part }}"}
"""


@dataclass(frozen=True)
class Trial:
    part: str
    files: list[Path]
    bed: str
    # Outside the checkout.
    scratch: Path

    def file(self, pattern: str) -> Path:
        return next(path for path in self.files if path.match(pattern))

    def in_host(self, script: str) -> str:
        return run(TESTBED, "shell", self.bed, "h1", "sh", "-ec", script)

    def host_root(self) -> Path:
        return Path(run(TESTBED, "root", self.bed, "h1").strip())

    def controller(self, aplomb: Path) -> list[Word]:
        folders = [f"{name}={self.scratch}" for name in ("HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")]
        return [TESTBED, "exec", self.bed, "env", *folders, aplomb]

    def main_job(self, aplomb: list[Word], folder: Path) -> str:
        """Gives the architecture that the worker saw. `folder` is the one that `aplomb` runs in."""
        write(folder / "site.yml", PLAY)

        def play(command: str, status: int = 0) -> None:
            flags = ["-i", "h1,", "-e", f"part={self.part}"]
            run(*aplomb, command, "site.yml", *flags, cwd=self.scratch, status=status)

        play("drift", DRIFT)
        play("apply")
        play("drift")
        seen = self.in_host(f"cat /etc/tried-{self.part}; echo edited >/etc/tried-{self.part}")
        play("drift", DRIFT)
        # Each part meets a host that has neither a worker nor a ledger.
        self.in_host("rm -r /var/lib/aplomb /root/.cache/aplomb /home/admin/.cache/aplomb")
        return seen.removeprefix(f"{self.part} on ")

    def unpacked_archive(self) -> Path:
        run("tar", "-xf", self.file("*.tar.gz"), "-C", self.scratch, "--strip-components=1")
        return self.scratch


def expect(text: str, part: str, what: str) -> None:
    if part not in text:
        raise Failure(f"{what} lacks {part!r}:\n{text}")


def examine(prefix: Path, program: str, zsh_folder: str = "site-functions") -> None:
    """That man and the shells can use what is installed under `prefix`."""
    for page in (program, f"{program}-doc-completions"):
        found = run("man", "--manpath", prefix / "share/man", "--where", page)
        expect(found, f"/man1/{page}.1", "man's answer")
    bash, fish = (prefix / COMPLETIONS[shell].format(program) for shell in ("bash", "fish"))
    ask = """. "$1"; COMP_WORDS=("$0" doc comp) COMP_CWORD=2; read -ra spec < <(complete -p "$0")
        "${spec[-2]}" "$0" comp doc; echo "${COMPREPLY[@]}" """
    expect(run("bash", "-c", ask, program, bash), "completions", "bash's completion")
    ask = "compdef() { echo completes $2 }; source $1"
    zsh = run("zsh", "-fc", ask, "zsh", prefix / "share/zsh" / zsh_folder / f"_{program}")
    expect(zsh, f"completes {program}\n", "zsh's completion")
    expect(fish.read_text(), f"complete -c {program} ", "fish's completion")
    if program == "aplomb":
        expect((prefix / SCHEMA).read_text(), '"title": "aplomb.yml"', "the schema")


def try_archive(trial: Trial) -> None:
    prefix = trial.unpacked_archive()
    for program in ("aplomb", "aplomb-server"):
        examine(prefix, program)
    run(prefix / "bin/aplomb-server", "--version")
    trial.main_job(trial.controller(prefix / "bin/aplomb"), trial.scratch)


def try_wheel(trial: Trial) -> None:
    prefix = trial.scratch / "venv"
    # Giving it a pip of its own would take longer than all the rest.
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip = Path(os.environ.get("APLOMB_TEST_VENV", REPOSITORY / ".venv"), "bin/pip")
    run(pip, "--python", prefix, "install", "--no-index", "--disable-pip-version-check", trial.file("*.whl"))
    examine(prefix, "aplomb")
    trial.main_job(trial.controller(prefix / "bin/aplomb"), trial.scratch)


def try_deb(trial: Trial) -> None:
    """The host installs both packages, and reaches itself over SSH."""
    root, bed = trial.host_root(), run(TESTBED, "exec", trial.bed, "printenv", "TESTBED_DIR").strip()
    for pattern in ("aplomb_*.deb", "aplomb-server_*.deb"):
        shutil.copy(trial.file(pattern), root / "opt")
    shutil.copy(f"{bed}/key", root / "root/.ssh/id_ed25519")
    shutil.copy(f"{bed}/known_hosts", root / "root/.ssh")
    trial.in_host("dpkg --install /opt/aplomb*.deb")
    for program in ("aplomb", "aplomb-server"):
        examine(root / "usr", program, "vendor-completions")
    trial.main_job([TESTBED, "shell", trial.bed, "h1", "env", "-C", "/srv", "aplomb"], root / "srv")
    trial.in_host((REPOSITORY / "release/try-service").read_text())


def try_arm(trial: Trial) -> None:
    """The host says that it is aarch64, and hands programs that its kernel refuses to qemu."""
    root, qemu = trial.host_root(), shutil.which("qemu-aarch64-static")
    if not qemu:
        raise Failure("qemu-aarch64-static is missing: install qemu-user-static")
    shutil.copy(qemu, root / "usr/local/bin")
    run("cc", "-shared", "-fPIC", "-o", root / "opt/emulate.so", REPOSITORY / "release/emulate.c")
    write(root / "usr/local/bin/uname", '#!/bin/sh\n[ "$1" = -m ] && echo aarch64 || /bin/uname "$@"\n')
    trial.in_host("chmod +x /usr/local/bin/uname; echo /opt/emulate.so >/etc/ld.so.preload")
    seen = trial.main_job(trial.controller(trial.unpacked_archive() / "bin/aplomb"), trial.scratch)
    trial.in_host("rm /usr/local/bin/uname /etc/ld.so.preload")
    expect(seen, "aarch64", "the architecture that the worker saw")


def try_source(trial: Trial) -> None:
    """Builds the last commit once more."""
    flags: list[Word] = ["--locked", "--root", trial.scratch, "--git", REPOSITORY.as_uri()]
    run("cargo", "install", *flags, "aplomb", cwd=trial.scratch, shown=True)
    trial.main_job(trial.controller(trial.scratch / "bin/aplomb"), trial.scratch)


PARTS: dict[str, Callable[[Trial], None]] = {
    "archive": try_archive,
    "wheel": try_wheel,
    "deb": try_deb,
    "arm": try_arm,
    "source": try_source,
}


def try_parts(parts: list[str], files: list[Path]) -> None:
    bed = f"release-{os.getpid()}"
    run(TESTBED, "up", bed, "1", "--owner", str(os.getpid()))
    try:
        for part in parts:
            with tempfile.TemporaryDirectory(prefix="aplomb-trial-") as scratch:
                PARTS[part](Trial(part, files, bed, Path(scratch)))
            say(f"{part} works")
    finally:
        run(TESTBED, "down", bed)
