"""The commands that `bench/large` times, each with what it must print in every format."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

PLAY = "- hosts: {hosts}\n  gather_facts: false\n"
VIEWS = ("terminal", "plain", "json")

# A regular expression, and how often it must match.
Evidence = tuple[str, int]


def nothing() -> None:
    pass


@dataclass(frozen=True)
class Step:
    """A command. The format `""` passes no `--format`."""

    title: str
    arguments: tuple[str, ...]
    formats: dict[str, Evidence]
    code: int = 0
    before: Callable[[], None] = nothing
    holds: Callable[[], bool] = lambda: True

    def only(self, turn: int) -> "Step":
        """With one of its formats: its output is a few lines in any, or another input tries all."""
        names = [name for name in self.formats if name != "html"]
        name = names[turn % len(names)]
        return replace(self, formats={name: self.formats[name]})


@dataclass
class Site:
    """A project, the folder that it manages, and the ledger of that."""

    root: Path
    random: Random
    aplomb: Path
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def project(self) -> Path:
        return self.root / "project"

    @property
    def out(self) -> Path:
        return self.root / "out"

    def write(self, name: str | Path, text: str) -> None:
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def word(self) -> str:
        return f"w{self.random.getrandbits(48):012x}"

    def begin(self, tasks: str, hosts: str = "all", head: str = "", settings: str = "") -> None:
        self.write("site.yml", f"{PLAY.format(hosts=hosts)}{head}  tasks:\n{tasks}")
        self.write("aplomb.yml", f"name: large\nplaybook: site.yml\ninventory: inventory\n{settings}")
        self.write("group_vars/all/site.yml", f"out: {self.out}\nansible_connection: local\n")
        if not (self.project / "inventory").exists():
            self.write("inventory", "one\n")
        self.wipe()

    def wipe(self) -> None:
        for folder in (self.out, self.root / "state"):
            shutil.rmtree(folder, ignore_errors=True)
        self.out.mkdir()

    def has(self, files: dict[str, str]) -> bool:
        found = {
            os.path.relpath(path := Path(folder, name), self.out): path.read_text()
            for folder, _, names in os.walk(self.out)
            for name in names
        }
        return found == files


def apply(title: str, ok: int, changed: int, *flags: str, hosts: int = 1) -> Step:
    """Every host ends with these counts."""
    line = rf" : ok={ok} +changed={changed} +unreachable=0 +failed=0"
    formats = {
        "terminal": (line, hosts if hosts <= 20 else 1),
        "plain": (line, hosts),
        "json": (rf'"ok":{ok},"changed":{changed},"unreachable":0,"failed":0', hosts),
    }
    return Step(title, ("apply", *flags), formats)


def drift(title: str, findings: int, kind: str = "pending", *flags: str) -> Step:
    verdict = "drift" if findings else "agrees"
    summary = f"{findings} {kind}" if findings else "nothing differs"
    formats = {
        "text": (f"^{verdict}: {summary}$", 1),
        "json": (f'"kind": "{kind}"', findings),
        "markdown": (f"^## Verdict: {verdict}$", 1),
        "junit": (f' name="{kind} ', findings),
        "prometheus": (f'verdict="{verdict}"}} 1$', 1),
        "html": (f"<title>large: {verdict}", 1),
    }
    return Step(title, ("drift", *flags), formats, code=2 if findings else 0)


def plan(changes: int) -> Step:
    formats = {
        "text": (rf"^plan: {changes} to ", 1),
        "markdown": (rf"^\*\*{changes} to ", 1),
        "json": ('"effect": ', changes),
    }
    return Step("plan", ("plan",), formats)


def lint(tasks: int) -> Step:
    count = (f'"tasks": {tasks},', 1)
    return Step("lint", ("lint",), {"text": (f"^Read {tasks} task", 1), "json": count, "sarif": count})


def explain(title: str, host: str, subject: str, shown: str) -> Step:
    evidence = (rf"(?s)\A.*?{shown}", 1)
    return Step(title, ("explain", host, subject), {"text": evidence, "json": evidence})


def init(site: Site) -> Step:
    def forget() -> None:
        (site.project / "aplomb.yml").unlink()

    return Step("init", ("init",), {"": ("^Wrote aplomb.yml", 1)}, before=forget)


def converge(
    site: Site, ok: int, changed: int, resources: int, holds: Callable[[], bool], hosts: int = 1
) -> Iterator[Step]:
    """From an empty folder to one that agrees."""
    yield apply("apply --check --diff", ok, changed, "--check", "--diff", hosts=hosts)
    yield drift("drift, all pending", resources)
    yield plan(resources)
    yield replace(apply("apply, first", ok, changed, hosts=hosts), before=site.wipe, holds=holds)
    yield apply("apply, converged", ok, 0, hosts=hosts)
    yield drift("drift, agrees", 0).only(0)


def in_turns(steps: Iterable[Step]) -> Iterator[Step]:
    """Each in one format, and not all in the same."""
    return (step.only(turn) for turn, step in enumerate(steps))


def look_back(site: Site, resources: int, sample: str) -> Iterator[Step]:
    """After `converge`: read the ledger, prune all, and take that back."""

    def drop_tasks() -> None:
        site.write("site.yml", f"{PLAY.format(hosts='all')}  tasks: [ping: {{}}]\n")

    yield explain("explain a file", "one", str(site.out / sample), "created")
    yield Step("log", ("log",), {"text": (r" 1 host, \d+ changes", 1), "json": ('"finished": true', 1)})
    yield replace(drift("drift, all orphans", resources, "orphan").only(0), before=drop_tasks)
    removed = (f"^Removed {resources} resources", 1)
    yield Step("prune", ("prune", "--yes"), {"": removed}, holds=lambda: site.has({}))
    restored = (f"^Everything was restored: {resources} resources", 1)
    yield Step("undo", ("undo",), {"": restored}, holds=(site.out / sample).exists)
