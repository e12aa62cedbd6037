"""Inventory plugins and vars plugins."""

import copy
from typing import Any

from ansible import constants
from ansible.inventory.data import InventoryData
from ansible.inventory.group import Group
from ansible.inventory.host import Host
from ansible.inventory.manager import InventoryManager
from ansible.utils.vars import combine_vars
from ansible.vars.plugins import get_vars_from_path

from .templating import data_loader
from .wire import Authored, Engine, Job

SOURCE_VARIABLES = ("inventory_dir", "inventory_file")


def parse(_: Engine, job: Job) -> Authored | None:
    """The inventory with one more source, and only the variables that it sets. None if no plugin reads it."""
    manager = InventoryManager(data_loader(job["folder"]), parse=False)
    data = manager._inventory
    fill(data, job["hosts"], job["groups"])
    data.processed_sources = job["earlier"]
    if not manager.parse_source(job["path"], cache=True):
        return None
    hosts = {name: news(host.vars, job["hosts"].get(name, {})) for name, host in data.hosts.items()}
    groups = {
        name: {
            "hosts": [host.name for host in group.hosts],
            "children": [child.name for child in group.child_groups],
            "vars": news(with_priority(group), job["groups"].get(name, {}).get("vars", {})),
        }
        for name, group in data.groups.items()
    }
    return Authored({"hosts": hosts, "groups": groups})


def fill(data: InventoryData, hosts: dict[str, Any], groups: dict[str, Any]) -> None:
    """With what earlier sources gave, which plugins such as `constructed` build on."""
    for name, variables in hosts.items():
        data.add_host(name)
        data.hosts[name].vars.update(copy.deepcopy(variables))
    for name, group in groups.items():
        data.add_group(name)
        data.groups[name].vars.update(copy.deepcopy(group["vars"]))
    for name, group in groups.items():
        for host in group["hosts"]:
            data.add_host(host, name)
        for child in group["children"]:
            data.add_child(name, child)


def with_priority(group: Group) -> dict[str, Any]:
    return {**group.vars, **({} if group.priority == 1 else {"ansible_group_priority": group.priority})}


def news(variables: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in variables.items()
        if name not in SOURCE_VARIABLES and (name not in before or before[name] != value)
    }


def variables(_: Engine, job: Job) -> Authored:
    """What the vars plugins give one host or group, apart from `group_vars` and `host_vars`."""
    enabled = constants.VARIABLE_PLUGINS_ENABLED
    enabled[:] = [name for name in enabled if not name.endswith(("host_group_vars", "community.sops.sops"))]
    entity = Host(job["name"]) if job["is_host"] else Group(job["name"])
    found: dict[str, Any] = {}
    for stage in ("inventory", "task"):
        found = combine_vars(
            found, get_vars_from_path(data_loader(job["folder"]), job["folder"], [entity], stage)
        )
    return Authored(found)
