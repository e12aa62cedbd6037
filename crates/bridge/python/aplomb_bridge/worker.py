"""Does one job after another for the engine."""

import contextlib
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleUndefinedVariable
from ansible.parsing import vault
from ansible.plugins import loader
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.utils.display import Display

from . import action, connection, inventory, modules, templating
from .wire import Engine, Job

WARNING = "[WARNING]: "
JOBS: dict[str, Callable[[Engine, Job], object]] = {
    "action": action.run,
    "evaluate": templating.evaluate,
    "find module": modules.find,
    "find plugin": templating.find,
    "group": modules.group_members,
    "inventory": inventory.parse,
    "parameters": modules.parameters,
    "variables": inventory.variables,
}


def warm_up() -> None:
    """Does before the fork what every worker would otherwise repeat."""
    loader.init_plugin_loader()
    connection.warm_up()
    action.install()
    templating.install()


def serve(peer: socket.socket) -> None:
    engine = Engine(peer)
    relay_messages(engine)
    relay_vault(engine)
    relay_secrets(engine)
    add_folders(*engine.receive())
    while True:
        name, job = engine.receive()
        try:
            engine.send("done", JOBS[name](engine, job))
        except Exception as error:
            engine.send("undefined" if isinstance(error, AnsibleUndefinedVariable) else "failed", str(error))
        finally:
            sys.stdout.flush()


def add_folders(playbook_folders: list[str], folders: list[str]) -> None:
    AnsibleCollectionConfig.playbook_paths = playbook_folders
    for folder in filter(os.path.isdir, folders):
        loader.add_all_plugin_dirs(folder)


def relay_messages(engine: Engine) -> None:
    """The engine masks secrets, so all that plugins say goes through it."""

    def display(_: object, msg: str, *args: object, **kwargs: object) -> None:
        Display()._warns.clear()
        text = msg.strip()
        if text.startswith(WARNING):
            engine.ask("warn", text.removeprefix(WARNING))
        elif text:
            engine.ask("say", text)

    Display.display = display


def relay_secrets(engine: Engine) -> None:
    """Later versions than 2.19 leave `no_log` parameters in results, and only note them for masking."""
    with contextlib.suppress(ImportError):
        from ansible.module_utils._internal._secrets import _secret_masker

        engine.new_secrets = _secret_masker.track_new_secrets().flush


def relay_vault(engine: Engine) -> None:
    """The engine opens what is sealed, so its passwords stay with it."""

    def decrypt(_: object, sealed: str | bytes, *args: object, **kwargs: object) -> tuple[Any, ...]:
        return engine.ask("decrypt", sealed.encode() if isinstance(sealed, str) else sealed), None, None

    vault.VaultLib.decrypt_and_get_vault_id = decrypt
    vault.VaultSecretsContext.initialize(vault.VaultSecretsContext(templating.STAND_IN_SECRETS))
