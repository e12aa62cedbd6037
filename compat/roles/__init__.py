"""Real roles on fresh hosts."""

import argparse
import os
import sys
from pathlib import Path

from compat.harness import installed_version, markdown_table
from compat.part import Part, Report, Setting
from compat.roles.catalog import read_catalog
from compat.roles.timing import HEADINGS
from compat.roles.trial import CHECKS, Result, Trial


def add_options(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--roles-in", type=Path, metavar="FOLDER", help="holds a checkout of each role, named AUTHOR.NAME")
    add("--roles", nargs="+", choices=read_catalog(), metavar="ROLE", help="default: all of roles.toml")
    add("--checks", nargs="+", choices=CHECKS, default=list(CHECKS), help="default: all")
    add("--repetitions", type=int, choices=range(1, 100), metavar="N", default=3, help="of Mitogen's run")


def checks_table(results: list[Result], checks: list[str]) -> str:
    def row(result: Result) -> list[str]:
        role = result.role
        cells = ["**no**" if name in result.failed else result.cells[name] for name in checks]
        return [f"[{role.name}]({role.url}/tree/{role.commit[:12]})", *cells]

    return markdown_table(["Role", *(CHECKS[name] for name in checks)], map(row, results))


def times_table(results: list[Result]) -> str:
    unmeasured = [""] * (len(HEADINGS) - 1) + ["**not measured**"]
    rows = ([result.role.name, *(result.times.cells() if result.times else unmeasured)] for result in results)
    return markdown_table(["Role", *HEADINGS], rows)


def run(setting: Setting) -> Report:
    options, catalog, load = setting.options, read_catalog(), os.getloadavg()[0]
    if not options.roles_in:
        return Report("No real role was tried: `--roles-in` names their folder.", met=not options.parts)
    if os.geteuid() != 0:
        sys.exit("test hosts need root")
    roles = [catalog[name] for name in options.roles or catalog]
    trials = [Trial(role, role.checkout_in(options.roles_in.resolve()), setting) for role in roles]
    results = [trial.run(options.checks) for trial in trials]
    blocks, footer = [], f"ansible-core {installed_version('ansible-core')}."
    if checks := [name for name in CHECKS if name in options.checks and name != "time"]:
        blocks.append(checks_table(results, checks))
    if "time" in options.checks:
        blocks.append(times_table(results))
        footer += (
            f" Mitogen {installed_version('mitogen')}. Controller and host share {os.cpu_count()} cores;"
            f" the load was {load:.1f} at the start."
        )
    return Report("\n\n".join([*blocks, footer]), met=not any(result.failed for result in results))


PART = Part("Real roles on fresh hosts. Needs root.", run, add_options)
