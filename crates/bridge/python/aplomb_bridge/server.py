"""Loads ansible-core once, then forks a worker for each socket that arrives on standard input."""

from __future__ import annotations

import gc
import os
import select
import shutil
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable

OLDEST_VERSION = (2, 19)


def main() -> None:
    folder = sys.argv[1]
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Everything that plugins start is in this process group, and ends with it.
    os.setsid()
    try:
        serve(control)
    except BaseException:
        traceback.print_exc()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def serve(control: socket.socket) -> None:
    if fault := unfit():
        control.sendall(f"{fault}\n".encode())
        return
    from . import worker

    worker.warm_up()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control.sendall(b"ready\n")
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        os.set_inheritable(descriptors[0], False)
        with socket.socket(fileno=descriptors[0]) as peer:
            if os.fork() == 0:
                control.close()
                work(worker.serve, peer)


def unfit() -> str | None:
    try:
        from ansible.release import __version__ as version
    except ImportError:
        return "has no ansible-core"
    numbers = tuple(int(part) for part in version.split(".")[:2])
    return f"has ansible-core {version}, which is too old" if numbers < OLDEST_VERSION else None


def work(serve_jobs: Callable[[socket.socket], None], peer: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    threading.Thread(target=leave_when_dropped, args=[peer], daemon=True).start()
    try:
        serve_jobs(peer)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def leave_when_dropped(peer: socket.socket) -> None:
    """Stops a plugin that nobody waits for any more. A poll for no event reports only a hang-up."""
    poll = select.poll()
    poll.register(peer, 0)
    poll.poll()
    os._exit(0)
