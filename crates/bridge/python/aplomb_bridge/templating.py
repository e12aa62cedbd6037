"""Filters, tests and lookups."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from typing import Any, cast

from ansible._internal._templating import _jinja_bits
from ansible.errors import AnsibleTemplatePluginError
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecret
from ansible.plugins import loader
from ansible.template import Templar, trust_as_template

from .wire import Engine, Job, View

# Ansible tries to decrypt only if it has a password.
STAND_IN_SECRETS = [("default", VaultSecret(b"unused"))]

EXPRESSIONS = {
    "filter": "_aplomb_args[0] | {name}(*_aplomb_args[1:], **_aplomb_options)",
    "test": "_aplomb_args[0] is {name}(*_aplomb_args[1:], **_aplomb_options)",
    "lookup": "query('{name}', *_aplomb_args, **_aplomb_options)",
}


def install() -> None:
    """Ansible's templates take only plain dicts as variables, which would mean rendering them all."""
    prepare = _jinja_bits._flatten_and_lazify_vars

    class Prepared(Mapping[str, Any]):
        def __init__(self, view: View) -> None:
            self._view = view

        def __getitem__(self, name: str) -> object:
            return next(iter(prepare({name: self._view[name]})))[name]

        def __contains__(self, name: object) -> bool:
            return name in self._view

        def __iter__(self) -> Iterator[str]:
            return iter(self._view)

        def __len__(self) -> int:
            return len(self._view)

    _jinja_bits._flatten_and_lazify_vars = lambda given: (
        [Prepared(given)] if isinstance(given, View) else prepare(given)
    )


def data_loader(folder: str) -> DataLoader:
    files = DataLoader()
    files.set_basedir(folder)
    files.set_vault_secrets(STAND_IN_SECRETS)
    return files


def task_variables(engine: Engine) -> ChainMap[str, Any]:
    """What a plugin writes goes to the first layer."""
    return ChainMap({}, cast(dict[str, Any], View(engine, None)))


def find(_: Engine, job: Job) -> str | None:
    """The plugin's full name."""
    name = job["name"]
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    try:
        plugin, context = getattr(loader, f"{job['kind']}_loader").get_with_context(name)
    except KeyError:
        return None
    return None if plugin is None else str(context.resolved_fqcn or name)


def evaluate(engine: Engine, job: Job) -> object:
    templar = Templar(data_loader(job["folder"]), task_variables(engine))
    expression = trust_as_template(EXPRESSIONS[job["kind"]].format(name=job["name"]))
    given = {"_aplomb_args": job["args"], "_aplomb_options": job["options"]}
    try:
        return templar.evaluate_expression(expression, local_variables=given)
    except AnsibleTemplatePluginError as error:
        # The engine names the plugin itself.
        raise error.__cause__ or error from None
