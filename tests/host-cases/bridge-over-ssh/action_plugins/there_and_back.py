import tempfile

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        path = self._make_tmp_path() + "bytes"
        self._transfer_data(path, bytes(range(256)))
        with tempfile.NamedTemporaryFile() as back:
            self._connection.fetch_file(path, back.name)
            return {"same": open(back.name, "rb").read() == bytes(range(256))}
