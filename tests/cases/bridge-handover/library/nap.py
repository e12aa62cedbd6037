#!/usr/bin/python
import time

from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({"seconds": {"type": "int", "default": 0}})
time.sleep(module.params["seconds"])
module.exit_json(changed=True, slept=module.params["seconds"])
