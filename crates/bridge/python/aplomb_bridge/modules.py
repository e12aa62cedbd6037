"""What is known of a module without running it."""

from collections.abc import Iterator

from ansible.plugins import loader
from ansible.utils.collection_loader._collection_finder import _get_collection_metadata
from ansible.utils.plugin_docs import get_docstring

from .wire import Engine, Job


def search_list(job: Job) -> list[str] | None:
    return [*job["collections"], "ansible.legacy"] if job["collections"] else None


def locate(plugins: loader.PluginLoader, job: Job) -> loader.PluginLoadContext:
    return plugins.find_plugin_with_context(job["name"], collection_list=search_list(job))


def find(_: Engine, job: Job) -> dict[str, object]:
    """Its full name if it is installed, and the names that redirects lead through."""
    contexts = [locate(loader.action_loader, job), locate(loader.module_loader, job)]
    found = next((context for context in contexts if context.resolved), None)
    # A name may lead to a collection that is not installed, and whose module Aplomb has.
    redirects = [name for name in (found or contexts[1]).redirect_list if name != job["name"]]
    return {"redirects": redirects, "name": found and found.resolved_fqcn}


def parameters(_: Engine, job: Job) -> list[str]:
    """Those that its documentation lists, with their aliases."""
    context = locate(loader.module_loader, job)
    if not context.resolved:
        return []
    documentation = get_docstring(
        filename=context.plugin_resolved_path,
        fragment_loader=loader.fragment_loader,
        collection_name=context.plugin_resolved_collection,
        plugin_type="module",
    )[0]
    options = (documentation or {}).get("options") or {}
    return [name for option, about in options.items() for name in (option, *about.get("aliases", ()))]


def group_members(_: Engine, job: Job) -> list[str]:
    return list(members(qualified(job["name"], "ansible.builtin"), set()))


def members(group: str, seen: set[str]) -> Iterator[str]:
    collection, _, name = group.rpartition(".")
    seen.add(group)
    entries = _get_collection_metadata(collection).get("action_groups", {}).get(name)
    if entries is None:
        raise LookupError(f"the collection {collection} has no group of modules named {name}")
    for entry in entries:
        if isinstance(entry, str):
            yield qualified(entry, collection)
            continue
        others = entry.get("metadata", {}).get("extend_group", [])
        for other in [others] if isinstance(others, str) else others:
            if qualified(other, collection) not in seen:
                try:
                    yield from members(qualified(other, collection), seen)
                except (LookupError, ValueError):
                    # The built-in groups extend those of collections that need not be installed.
                    continue


def qualified(name: str, collection: str) -> str:
    return name if name.count(".") >= 2 else f"{collection}.{name}"
