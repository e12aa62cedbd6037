#!/usr/bin/python
from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({"a": {}, "b": {}})
module.exit_json(acme=module.params)
