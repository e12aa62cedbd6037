from ansible.plugins.vars import BaseVarsPlugin
from ansible.template import trust_as_template


class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities, cache=True):
        found = {f"seen_{entity.name}": True for entity in entities if entity.name in ("web", "node1")}
        return {**found, "trusted": trust_as_template("{{ 1 + 1 }}"), "plain": "{{ 1 + 1 }}"}
