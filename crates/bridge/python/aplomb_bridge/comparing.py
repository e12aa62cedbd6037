"""Keeps an action plugin from writing while a run only compares.

Check mode is a promise that modules make and Ansible holds them to. An action plugin makes none, so it
may only call modules, and keep files in the temporary folders.
"""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

WRITING = os.O_WRONLY | os.O_RDWR
STARTING_EVENTS = {"os.exec", "os.fork", "os.posix_spawn", "os.system", "subprocess.Popen"}
# Each with the position of the path that it changes.
CHANGING_EVENTS = {
    **dict.fromkeys(["os.chmod", "os.chown", "os.mkdir", "os.remove", "os.rmdir", "os.truncate"], (0,)),
    **{"os.link": (1,), "os.symlink": (1,), "os.rename": (0, 1), "os.utime": (0,), "shutil.rmtree": (0,)},
}


class WouldWrite(Exception):
    pass


class Guard:
    def __init__(self) -> None:
        # Kept apart from the exception, which a plugin may catch.
        self.refused: str | None = None
        self._active = False
        self._housekeeping = 0
        self._listening = False
        self._temporary_folder = tempfile.gettempdir()

    @contextlib.contextmanager
    def watching(self, active: bool) -> Iterator[None]:
        if active and not self._listening:
            self._listening = True
            sys.addaudithook(self._hear)
        self._active, self.refused = active, None
        try:
            yield
        finally:
            self._active = False

    @contextlib.contextmanager
    def housekeeping(self) -> Iterator[None]:
        """For Ansible's own commands, which bring a module to the host and run it."""
        self._housekeeping += 1
        try:
            yield
        finally:
            self._housekeeping -= 1

    def before_module(self, style: str, args: dict[str, Any]) -> None:
        if style != "new":
            self._refuse("its module is not written with Ansible's library, so it may ignore check mode")
        if not args.get("_ansible_check_mode"):
            self._refuse("its action plugin turns check mode off")

    def before_command(self) -> None:
        if not self._housekeeping:
            self._refuse("its action plugin runs a command")

    def before_upload(self, path: str, temporary_folder: str | None) -> None:
        if not temporary_folder or not is_inside(path, temporary_folder):
            self._refuse("its action plugin writes a file on the host")

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._active:
            return
        if event in STARTING_EVENTS:
            self._refuse("its action plugin starts a program on the controller")
        positions = (0,) if event == "open" and args[2] & WRITING else CHANGING_EVENTS.get(event, ())
        # `rmtree` names what it removes relative to an open folder, and was judged as a whole.
        if event in ("os.remove", "os.rmdir") and args[1] != -1:
            return
        paths = [os.fsdecode(args[at]) for at in positions if not isinstance(args[at], int)]
        if any(path != os.devnull and not is_inside(path, self._temporary_folder) for path in paths):
            self._refuse("its action plugin writes a file on the controller")

    def _refuse(self, why: str) -> None:
        if self._active:
            self.refused = self.refused or why
            raise WouldWrite(why)


def is_inside(path: str, folder: str) -> bool:
    return f"{os.path.abspath(path)}/".startswith(f"{os.path.abspath(folder)}/")


guard = Guard()
