"""Has Aplomb read every YAML file and template of the roles in two large packages. Nothing in them runs."""

import json
import os
import re
import shutil
from ast import literal_eval
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from compat.batch import ANSIBLE, Rendered, render, run_playbook
from compat.harness import VENV, download, markdown_table, output_of
from compat.part import Part, Report, Setting, progress

PACKAGES = ("debops", "ansible")
CONDITIONS = ("when", "changed_when", "failed_when", "until", "that")
# A template is parsed whole before it is rendered, so one that fails with this message has loaded.
STOP, STOPPED = "undef('it has ' ~ 'loaded')", "it has loaded"
# Each failure quotes its line, which costs more in a longer playbook.
BATCH = 250
QUIET = {**os.environ, "ANSIBLE_DUPLICATE_YAML_DICT_KEY": "ignore"}

Tool = Sequence[str | Path]


@dataclass
class Tally:
    kind: str
    count: int
    refused_by_both: int
    faults: list[str]


def unpack(package: str, scratch: Path) -> Path:
    wheel = download(package, scratch / package, "--only-binary", ":all:")
    folder = scratch / "-".join(wheel.name.split("-")[:2])
    if not folder.exists():
        shutil.unpack_archive(wheel, folder, "zip")
    return folder


def files_of(package: str, folder: Path) -> list[Path]:
    roles = "*/*/*/roles/**/*" if package == "ansible" else "**/*"
    return sorted(path for path in folder.glob(roles) if path.is_file())


def stopped(template: str) -> str:
    header = re.match(r"#jinja2:.*\n", template)
    head = header[0] if header else ""
    chosen = dict(re.findall(r"variable_(start|end)_string\s*:\s*['\"](.*?)['\"]", head))
    return f"{head}{chosen.get('start', '{{')} {STOP} {chosen.get('end', '}}')}{template[len(head) :]}"


def has_loaded(rendered: Rendered) -> bool:
    return rendered.failed and STOPPED in rendered.text


def templates_in(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from templates_in(member, name)
    elif isinstance(value, list):
        for member in value:
            yield from templates_in(member, key)
    elif isinstance(value, str) and re.search(r"\{[{%#]", value):
        yield value
    elif isinstance(value, str) and key in CONDITIONS:
        yield f"{{% if {value} %}}{{% endif %}}"


def check_yaml(aplomb: Tool, documents: dict[str, object], refused: int, work: Path) -> Tally:
    reads = [f"{{{{ lookup('file', {path!r}, rstrip=false) | from_yaml | to_json }}}}" for path in documents]
    faults = [
        f"{path}: {read.text if read.failed else 'its values differ'}"
        for (path, expected), read in zip(documents.items(), render(aplomb, reads, work), strict=True)
        if read.failed or json.dumps(json.loads(literal_eval(read.text))) != json.dumps(expected)
    ]
    return Tally("YAML files, compared by value", len(documents) + refused, refused, faults)


def check_templates(kind: str, aplomb: Tool, probes: dict[str, str], work: Path) -> Tally:
    sources = list(probes.values())
    batches = (
        render(aplomb, sources[start : start + BATCH], work) for start in range(0, len(sources), BATCH)
    )
    results = zip(probes, chain.from_iterable(batches), strict=True)
    refused = {name: result.text for name, result in results if not has_loaded(result)}
    theirs = zip(refused, render(ANSIBLE, [probes[name] for name in refused], work), strict=True)
    faults = [f"{name}: {refused[name]}" for name, result in theirs if has_loaded(result)]
    return Tally(kind, len(probes), len(refused) - len(faults), faults)


def template_probes(files: list[Path], work: Path) -> dict[str, str]:
    probes = {}
    work.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(files):
        copy = work / f"{number}.j2"
        copy.write_bytes(stopped(path.read_bytes().decode("latin-1")).encode("latin-1"))
        probes[str(path)] = f"{{{{ lookup('template', {str(copy)!r}) }}}}"
    return probes


def refusals(tool: Tool, roles: list[Path], package: Path, work: Path) -> dict[Path, str]:
    """The roles whose tasks, handlers, variables or dependencies the tool cannot read, found by halving."""
    plays = [{"hosts": "all", "collections": ["debops.debops"], "roles": [str(role)]} for role in roles]
    collections = os.pathsep.join(str(path) for path in package.glob("**/ansible_collections"))
    run = run_playbook(tool, plays, work, "--list-tasks", ANSIBLE_COLLECTIONS_PATH=collections)
    if run.returncode == 0:
        return {}
    if len(roles) == 1:
        return {roles[0]: " ".join(run.stderr.split())[:300]}
    halves = roles[: len(roles) // 2], roles[len(roles) // 2 :]
    return {role: why for half in halves for role, why in refusals(tool, half, package, work).items()}


def check_roles(aplomb: Tool, files: list[Path], package: Path, work: Path) -> Tally:
    roles = [path.parents[1] for path in files if path.match("roles/*/tasks/main.y*ml")]
    refused = refusals(aplomb, roles, package, work)
    faults = [
        f"{role}: {why}" for role, why in refused.items() if not refusals(ANSIBLE, [role], package, work)
    ]
    return Tally("Roles, as `--list-tasks` reads them", len(roles), len(refused) - len(faults), faults)


def check(package: str, folder: Path, setting: Setting) -> Iterator[Tally]:
    aplomb: Tool = [setting.aplomb, "apply"]
    work, files = setting.scratch / "work", files_of(package, folder)
    templates = [path for path in files if path.suffix == ".j2"]
    yaml = [str(path) for path in files if path.suffix in (".yml", ".yaml")]
    (setting.scratch / "paths").write_text(json.dumps(yaml))
    reader: Tool = [VENV / "bin/python", "-P", Path(__file__).with_name("read_yaml.py")]
    documents = json.loads(output_of(*reader, setting.scratch / "paths", env=QUIET))
    strings = {repr(text): stopped(text) for text in templates_in(list(documents.values()))}
    yield check_yaml(aplomb, documents, len(yaml) - len(documents), work)
    yield check_templates("Template files", aplomb, template_probes(templates, work), work)
    yield check_templates("Distinct templates and conditions in YAML", aplomb, strings, work)
    yield check_roles(aplomb, files, folder, work)


def run(setting: Setting) -> Report:
    rows, met = [], True
    for package in PACKAGES:
        folder = unpack(package, setting.scratch)
        for tally in check(package, folder, setting):
            progress("\n".join([f"{folder.name}: {tally.kind}: {len(tally.faults)} faults", *tally.faults]))
            loaded = tally.count - tally.refused_by_both - len(tally.faults)
            counts = map(str, [loaded, tally.refused_by_both, len(tally.faults)])
            rows.append([folder.name.replace("-", " "), tally.kind, *counts])
            met &= loaded > 0 and not tally.faults
    heading = ["Package", "Content", "Aplomb loads", "Ansible refuses", "Only Aplomb fails"]
    return Report(markdown_table(heading, rows), met)


PART = Part("The YAML files and templates of the packages debops and ansible.", run, lambda _: None)
