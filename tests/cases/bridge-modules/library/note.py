#!/usr/bin/python
import os

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.notes import read

module = AnsibleModule({"path": {"required": True}, "text": {}, "token": {"no_log": True}}, supports_check_mode=True)
path, text = module.params["path"], module.params["text"]
if text is None:
    module.fail_json(msg="no text", hint="give one")
old = read(path)
if old != text and not module.check_mode:
    with open(path, "w") as file:
        file.write(text)
module.exit_json(
    changed=old != text,
    old=old,
    token=module.params["token"],
    color=os.environ.get("COLOR"),
    braces="{{ 6 * 7 }}",
    ansible_facts={"last_note": text},
)
