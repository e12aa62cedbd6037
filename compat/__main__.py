"""Run other people's content under Aplomb, and print the tables of docs/compatibility.md."""

import argparse
import sys
import tempfile
from pathlib import Path

from compat import expressions, loading, roles, upstream
from compat.harness import VENV, release_build
from compat.part import Part, Setting

PARTS: dict[str, Part] = {
    "upstream": upstream.PART,
    "loading": loading.PART,
    "expressions": expressions.PART,
    "roles": roles.PART,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="compat/run", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    add("--aplomb", type=Path, metavar="PROGRAM", help="try this instead of a new release build")
    add("--keep", type=Path, metavar="FOLDER", help="keep downloads and logs here")
    for name, part in PARTS.items():
        part.add_options(parser.add_argument_group(name, part.summary))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {min(unknown)}")
    if options.aplomb and not options.aplomb.is_file():
        parser.error(f"{options.aplomb} is not a file")
    if not (VENV / "bin/ansible-playbook").is_file():
        parser.error(f"{VENV} lacks ansible-core: run scripts/setup")
    return options


def main() -> int:
    options = parse_options()
    aplomb = options.aplomb.resolve() if options.aplomb else release_build()
    met = True
    with tempfile.TemporaryDirectory(prefix="aplomb-compat-") as temporary:
        for name in options.parts or PARTS:
            scratch = (options.keep or Path(temporary)).resolve() / name
            scratch.mkdir(parents=True, exist_ok=True)
            report = PARTS[name].run(Setting(aplomb, scratch, options))
            print(f"{report.markdown}\n", flush=True)
            met &= report.met
    return 0 if met else 1


sys.exit(main())
