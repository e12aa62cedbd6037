"""Runs one module with its action plugin, for one host and one item."""

import contextlib
import json
import sys
from collections import ChainMap
from typing import Any

from ansible._internal import _task
from ansible.errors import AnsibleActionFail, AnsibleActionSkip, AnsibleConnectionFailure
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from ansible.plugins import loader
from ansible.plugins.action import ActionBase
from ansible.plugins.connection import ConnectionBase
from ansible.template import Templar

from . import modules
from .comparing import guard
from .connection import connect
from .templating import data_loader, task_variables
from .wire import Engine, Job

# Later versions than 2.19 have a class for results.
HAS_TASK_RESULTS = hasattr(_task, "UnifiedTaskResult")
INTERPRETER = "ansible_python_interpreter"
HOUSEKEEPING = (
    "_execute_module",
    "_fixup_perms2",
    "_make_tmp_path",
    "_remote_expand_user",
    "_remove_tmp_path",
)


def install() -> None:
    """Makes every action plugin take the host's Python from the engine, and heed the guard."""
    configure = ActionBase._configure_module

    def configure_module(
        self: ActionBase, module_name: str, module_args: dict[str, Any], task_vars: dict[str, Any]
    ) -> object:
        variables = ChainMap({INTERPRETER: interpreter(self._connection)}, task_vars or {})
        variables["ansible_delegated_vars"] = {self._task.delegate_to: variables}
        built = configure(self, module_name=module_name, module_args=module_args, task_vars=variables)
        guard.before_module(built[0].module_style, module_args)
        return built

    ActionBase._configure_module = configure_module
    for name in HOUSEKEEPING:
        setattr(ActionBase, name, guard.housekeeping()(getattr(ActionBase, name)))


def interpreter(connection: ConnectionBase) -> str:
    # An action plugin may have opened a connection of its own, to the controller.
    return connection.relay.python() if hasattr(connection, "relay") else sys.executable


def run(engine: Engine, job: Job) -> dict[str, object]:
    files, variables = data_loader(job["folder"]), task_variables(engine)
    task = make_task(job, files)
    connection, play_context = connect(engine, job)
    if task.delegate_to:
        theirs = variables["hostvars"].get(task.delegate_to, {})
        variables["ansible_delegated_vars"] = {task.delegate_to: ChainMap({}, theirs)}
    context = task_context(task, variables, job["host"])
    with context:
        plugin = loader.action_loader.get(
            action_name(job),
            task=task,
            connection=connection,
            play_context=play_context,
            loader=files,
            templar=Templar(files, variables),
            shared_loader_obj=loader,
            collection_list=task.collections,
        )
        with guard.watching(job["comparing"]):
            result = outcome(plugin, variables)
        pending = getattr(context, "pending_changes", None)
    files.cleanup_all_tmp_files()
    layers = pending.register_host_variables.values() if pending else []
    return {
        "diffs": diffs(result.get("diff")) if job["diff"] else [],
        "is_message": bool(result.get("_ansible_verbose_always")),
        "not_compared": guard.refused,
        "result": tidy(engine, result),
        "variables": {name: value for layer in layers for name, value in layer.items()},
    }


def make_task(job: Job, files: DataLoader) -> Task:
    task = Task(block=Block(play=Play()))
    task.set_loader(files)
    task.name, task.action, task.args = job["task"], job["name"], job["args"]
    task._resolved_action = job["full_name"]
    task.collections = modules.search_list(job)
    task.check_mode, task.diff, task.no_log = job["check"], job["diff"], job["no_log"]
    task.delegate_to, task.become = job["delegate"], "become" in job["target"]
    if job["async"]:
        task.async_val, task.environment = job["async"]["limit"], []
        # The job's folder is added to the environment, which is a fresh copy on each read until this call.
        task.squash()
    task.get_search_path = lambda: list(job["search_path"])
    return task


def task_context(task: Task, variables: ChainMap[str, Any], host: str) -> _task.TaskContext:
    if not HAS_TASK_RESULTS:
        return _task.TaskContext(task)
    context = _task.TaskContext.create(task=task, task_vars=variables, host_name=host)
    context.pending_changes = _task.PendingChanges()
    return context


def action_name(job: Job) -> str:
    module = modules.locate(loader.module_loader, job)
    if module.resolved and module.action_plugin:
        return str(module.action_plugin)
    return str(job["name"]) if modules.locate(loader.action_loader, job).resolved else "ansible.legacy.normal"


def outcome(plugin: ActionBase, variables: ChainMap[str, Any]) -> dict[str, Any]:
    try:
        return dict(plugin.run(task_vars=variables))
    except AnsibleConnectionFailure as error:
        return {"unreachable": True, "msg": str(error)}
    except (AnsibleActionFail, AnsibleActionSkip) as error:
        if not HAS_TASK_RESULTS:
            return dict(error.result_contribution)
        result = _task.UnifiedTaskResult.create_from_action_exception(error, accept_result_contribution=True)
        return dict(result.as_result_dict())
    except Exception as error:
        return {"failed": True, "msg": f"Task failed: {error}"}
    finally:
        with contextlib.suppress(AnsibleConnectionFailure):
            plugin.cleanup()


def tidy(engine: Engine, result: dict[str, Any]) -> dict[str, Any]:
    """The result as `register` shows it."""
    for warning in result.pop("warnings", None) or []:
        engine.ask("warn", warning if isinstance(warning, str) else warning.event.msg)
    if "failed" not in result and result.get("rc") not in (None, 0, "0"):
        result["failed"] = True
    if result.get("add_host") or result.get("add_group"):
        return {
            "failed": True,
            "msg": "An action plugin cannot add hosts or groups. Use add_host or group_by.",
        }
    if event := getattr(result.get("exception"), "event", None):
        result.setdefault("msg", f"Task failed: Module failed: {event.msg}")
    hidden = ("ansible_parsed", "deprecations", "exception", "invocation")
    return {key: value for key, value in result.items() if key not in hidden and "_ansible_" not in key[:9]}


def diffs(given: object) -> list[list[str]]:
    """Each as a path, the text before and the text after."""

    def text(side: object) -> str:
        if isinstance(side, bytes):
            return side.decode(errors="replace")
        if side is None or isinstance(side, str):
            return side or ""
        return json.dumps(side, sort_keys=True, indent=4, default=str) + "\n"

    found = []
    for diff in given if isinstance(given, list) else [given]:
        if isinstance(diff, dict):
            path = text(diff.get("before_header") or diff.get("after_header"))
            found.append([path, text(diff.get("before")), text(diff.get("after", diff.get("prepared")))])
    return [diff for diff in found if diff[1] != diff[2]]
