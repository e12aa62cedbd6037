"""Running other programs."""

import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent

Word = str | Path


class Failure(Exception):
    """Ends the script with its message."""


def run(
    *words: Word,
    cwd: Path = REPOSITORY,
    env: Mapping[str, Word] | None = None,
    status: int = 0,
    shown: bool = False,
) -> str:
    """What the program printed, unless that is `shown` as it comes. `env` adds to the environment."""
    pipe = None if shown else subprocess.PIPE
    environment = {**os.environ, **(env or {})}
    ended = subprocess.run(
        words, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
    )
    if ended.returncode != status:
        said = "" if shown else f":\n{ended.stdout}{ended.stderr}"
        raise Failure(f"`{shlex.join(map(str, words))}` exited with {ended.returncode}{said}")
    return ended.stdout or ""


def say(text: str) -> None:
    print(f"release: {text}", file=sys.stderr)
