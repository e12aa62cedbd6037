"""What a part of the run is given, and what it hands back."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Setting:
    aplomb: Path
    scratch: Path
    """The part's own folder. Under `--keep` it stays, and may hold an earlier run's files."""
    options: argparse.Namespace


@dataclass(frozen=True)
class Report:
    markdown: str
    met: bool
    """Whether the part reached its target. The run exits 1 if one did not."""


@dataclass(frozen=True)
class Part:
    summary: str
    run: Callable[[Setting], Report]
    add_options: Callable[[argparse._ArgumentGroup], None]


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
