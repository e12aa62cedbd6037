#!/usr/bin/env python3
"""Fills in the tables in this folder with what ansible-core gives.

Usage: record.py ANSIBLE_PLAYBOOK TABLE...

A row is a template, a tab and its result. Rows that have no result yet are recorded, and what Ansible said of
each is printed. A result is Python's `repr` of the value, `!undefined` or `!error`. In a template, the signs
in SIGNS stand for control characters. A third column, written by hand, is Aplomb's result where it differs on
purpose.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SIGNS = str.maketrans({"⏎": "\n", "␍": "\r", "⇥": "\t", "␣": " "})
UNDEFINED = re.compile(
    "is undefined|has no attribute|no else|not provided|is unsafe|No variable|overridden|no parent"
)


def probe(kind: str, source: str, file: Path) -> tuple[dict[str, object], str]:
    """The task that tries the source, and the expression that reads its value from the result `r`."""
    if kind == "conditions":
        return {"debug": {}, "when": source}, "r is not skipped"
    if kind == "files":
        file.write_bytes(source.encode())
        return {"template": {"src": str(file), "dest": f"{file}.out"}}, "r.dest"
    return {"debug": {"msg": [source]}}, "(r.msg | first | default('omitted'))"


def run(program: str, kind: str, sources: list[str], folder: Path) -> list[tuple[bool, str]]:
    """For each source, whether it failed, and the message or the `repr` of the value."""
    tasks: list[dict[str, object]] = []
    reads = []
    for index, source in enumerate(sources):
        task, value = probe(kind, source.translate(SIGNS), folder / f"{index}.j2")
        tasks.append({**task, "register": f"r{index}", "ignore_errors": True})
        result = f"[r is failed, r.msg if r is failed else '%r' % ({value},)]"
        reads.append(f"{{% set r = r{index} %}}{{{{ {result} | to_json }}}}\n")
    (folder / "results.j2").write_text("".join(reads))
    (folder / "templates").symlink_to(HERE / "templates")
    tasks.append({"template": {"src": "results.j2", "dest": str(folder / "results")}})
    variables = json.loads((HERE / "variables.json").read_text())
    play = {"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}
    (folder / "play.yml").write_text(json.dumps([play], ensure_ascii=False))
    command = [program, str(folder / "play.yml")]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    results = [json.loads(line) for line in (folder / "results").read_text().splitlines()]
    if kind == "files":
        return [
            (failed, text if failed else repr(Path(text[1:-1]).read_bytes().decode()))
            for failed, text in results
        ]
    return [(failed, text) for failed, text in results]


def record(program: str, table: Path) -> None:
    rows = table.read_text().splitlines()
    missing = [index for index, row in enumerate(rows) if row and "\t" not in row]
    with tempfile.TemporaryDirectory() as folder:
        results = run(program, table.stem, [rows[index] for index in missing], Path(folder))
    for index, (failed, text) in zip(missing, results, strict=True):
        print(f"{rows[index]}\t{text}")
        error = "!undefined" if UNDEFINED.search(text) else "!error"
        rows[index] += f"\t{error if failed else text}"
    table.write_text("".join(f"{row}\n" for row in rows))


if __name__ == "__main__":
    for name in sys.argv[2:]:
        record(sys.argv[1], Path(name))
