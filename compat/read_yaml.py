"""Prints, as JSON, what ansible-core reads from each YAML file in a list. Needs its Python."""

import contextlib
import json
import sys
from pathlib import Path

from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader

documents = {}
for path in json.loads(Path(sys.argv[1]).read_text()):
    with contextlib.suppress(AnsibleError):
        documents[path] = DataLoader().load_from_file(path)
print(json.dumps(documents, default=lambda moment: moment.isoformat()))
