"""A connection whose commands and files go over the engine's session to the host.

The engine becomes the other user and sets the environment, so Ansible is told of neither.
"""

import base64
import os
import shlex
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleFileNotFound
from ansible.playbook.play_context import PlayContext
from ansible.plugins import loader
from ansible.plugins.connection import ConnectionBase

from .comparing import guard
from .wire import Engine, Job

# The user that a task becomes may have no home.
SHARED_TEMPORARY_FOLDER = "/var/tmp"


class Relay:
    """Its methods replace those of Ansible's own `ssh` or `local`, whose options action plugins read."""

    def __init__(self, engine: Engine, connection: ConnectionBase) -> None:
        self.engine = engine
        self._shell = connection._shell
        for name in ("is_pipelining_enabled", "exec_command", "put_file", "fetch_file", "reset", "close"):
            setattr(connection, name, getattr(self, name))
        # The engine runs each command in a shell already.
        connection.allow_executable = False
        connection._connected = True

    def is_pipelining_enabled(self, wrap_async: bool = False) -> bool:
        return not wrap_async

    def exec_command(
        self, cmd: str, in_data: bytes | None = None, sudoable: bool = True
    ) -> tuple[int, bytes, bytes]:
        guard.before_command()
        stdin = in_data.decode() if isinstance(in_data, bytes) else in_data
        answer = self._ask("run", os.fsdecode(cmd), stdin)
        return answer["rc"], answer["stdout"].encode(), answer["stderr"].encode()

    def put_file(self, in_path: str, out_path: str) -> None:
        guard.before_upload(os.fsdecode(out_path), self._shell.tmpdir)
        if not os.path.isfile(in_path):
            raise AnsibleFileNotFound(file_name=in_path)
        self._ask("put", os.path.abspath(os.fsdecode(in_path)), os.fsdecode(out_path))

    def fetch_file(self, in_path: str, out_path: str) -> None:
        content = self._ask("fetch", os.fsdecode(in_path))["content"]
        with open(out_path, "wb") as file:
            file.write(base64.b64decode(content))

    def reset(self) -> None:
        self.engine.ask("reset")

    def close(self) -> None:
        """The session outlives the task."""

    def python(self) -> str:
        chosen = constants.config.get_config_value("INTERPRETER_PYTHON")
        candidates = shlex.join(constants.config.get_config_value("INTERPRETER_PYTHON_FALLBACK"))
        search = f'for python in {candidates}; do command -v "$python" && break; done'
        return str(self._ask("python", None if chosen.startswith("auto") else chosen, search)["path"])

    def _ask(self, question: str, *details: object) -> dict[str, Any]:
        answer: dict[str, Any] = self.engine.ask(question, *details)
        if "unreachable" in answer:
            raise AnsibleConnectionFailure(answer["unreachable"])
        return answer


def warm_up() -> None:
    for name in ("local", "ssh"):
        loader.connection_loader.get(f"ansible.builtin.{name}", PlayContext())


def connect(engine: Engine, job: Job) -> tuple[ConnectionBase, PlayContext]:
    """The connection and its play context."""
    target, context = job["target"], PlayContext()
    for name, value in target.items():
        setattr(context, name, value)
    context.check_mode, context.diff, context.no_log = job["check"], job["diff"], job["no_log"]
    connection = loader.connection_loader.get(f"ansible.builtin.{target['connection']}", context)
    # `synchronize` makes an ssh connection of its own, which would end on a container's node.
    connection.transport = target.get("transport", connection.transport)
    connection.relay = Relay(engine, connection)
    options = {"ansible_host": "remote_addr", "ansible_port": "port", "ansible_user": "remote_user"}
    options["ansible_private_key_file"] = "private_key_file"
    connection.set_options(var_options={name: target[key] for name, key in options.items() if key in target})
    folders = {"ansible_remote_tmp": SHARED_TEMPORARY_FOLDER} if "become" in target else {}
    if job["async"]:
        folders["ansible_async_dir"] = job["async"]["folder"]
    connection._shell.set_options(var_options=folders)
    return connection, context
