from ansible.plugins.action import ActionBase
from ansible.template import trust_as_template


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        return {
            "args": self._task.args,
            "greeting": task_vars.get("greeting"),
            "has_broken": "broken" in task_vars,
            "own_name": task_vars["hostvars"]["node1"]["inventory_hostname"],
            "rendered": self._templar.template(trust_as_template("{{ greeting | default('') | upper }}")),
            "untrusted": self._templar.template(self._task.args.get("text")),
        }
