"""Evaluates generated expressions with both tools, and compares each result by value and type."""

import argparse
from collections import Counter

from compat.batch import ANSIBLE, Rendered, render
from compat.generator import VARIABLES, expressions
from compat.harness import installed_version, markdown_table
from compat.part import Part, Report, Setting, progress

SAME, BOTH_FAIL, LENIENT, DIFFERENT = KINDS = (
    "Same value and type",
    "Both fail",
    "Only Ansible fails",
    "Differ",
)


def compare(ours: Rendered, theirs: Rendered) -> str:
    if theirs.failed:
        return BOTH_FAIL if ours.failed else LENIENT
    return SAME if ours == theirs else DIFFERENT


def run(setting: Setting) -> Report:
    seed = setting.options.seed
    templates = [f"{{{{ {expression} }}}}" for expression in expressions(seed, setting.options.count)]
    ours = render([setting.aplomb, "apply"], templates, setting.scratch, VARIABLES)
    theirs = render(ANSIBLE, templates, setting.scratch, VARIABLES)
    counts = Counter[str]()
    for template, our, their in zip(templates, ours, theirs, strict=True):
        kind = compare(our, their)
        counts[kind] += 1
        if kind in (LENIENT, DIFFERENT):
            progress(f"{template}\n  Ansible: {their.text}\n  Aplomb:  {our.text}")
    heading = ["ansible-core", "Seed", "Expressions", *KINDS]
    cells = [installed_version("ansible-core"), seed, len(templates), *(counts[kind] for kind in KINDS)]
    return Report(
        markdown_table(heading, [[str(cell) for cell in cells]]), counts[SAME] > counts[DIFFERENT] == 0
    )


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    group.add_argument("--count", type=int, default=5000, help="default: %(default)s")


PART = Part("Generated Jinja expressions, compared with ansible-core.", run, add_options)
