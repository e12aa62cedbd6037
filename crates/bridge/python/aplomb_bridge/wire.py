"""One JSON line each way, in turns. Whatever JSON lacks is an object with one key, as `wire.rs` has it."""

import base64
import datetime
import json
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.vault import EncryptedString, VaultHelper
from ansible.template import is_trusted_as_template, trust_as_template

Job = dict[str, Any]


class Engine:
    """The other end of the socket."""

    def __init__(self, peer: socket.socket) -> None:
        self._stream = peer.makefile("rwb")
        self.new_secrets: Callable[[], Iterable[str]] = list
        self._tags: dict[str, Callable[[Any], object]] = {
            "bytes": base64.b64decode,
            "date": datetime.date.fromisoformat,
            "datetime": datetime.datetime.fromisoformat,
            "dict": lambda flat: dict(zip(flat[::2], flat[1::2], strict=True)),
            "float": float,
            "int": int,
            "sealed": lambda text: EncryptedString(ciphertext=text),
            "timedelta": lambda seconds: datetime.timedelta(seconds=seconds),
            "trusted": trust_as_template,
            "tuple": tuple,
            "view": lambda handle: View(self, handle),
        }

    def receive(self) -> list[Any]:
        line = self._stream.readline()
        if not line:
            raise SystemExit
        return list(json.loads(line, object_pairs_hook=lambda pairs: self._tags[pairs[0][0]](pairs[0][1])))

    def send(self, *words: object) -> None:
        line = json.dumps([encode(word) for word in words], ensure_ascii=False)
        for secret in self.new_secrets():
            self.ask("secret", secret)
        self._stream.write(line.encode(errors="replace") + b"\n")
        self._stream.flush()

    def ask(self, question: str, *details: object) -> Any:  # noqa: ANN401
        self.send(question, *details)
        kind, answer = self.receive()
        if kind == "error":
            raise AnsibleError(answer)
        return answer


class View(Mapping[str, Any]):
    """Variables that the engine renders when they are read. Without a handle, they are the task's."""

    def __init__(self, engine: Engine, handle: int | None) -> None:
        self.handle = handle
        self._engine = engine
        self._found: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> object:
        if name not in self._found:
            self._found[name] = self._engine.ask("variable", self, name)
        if not self._found[name]:
            raise KeyError(name)
        return self._found[name][0]

    def __iter__(self) -> Iterator[str]:
        return map(str, self._engine.ask("names", self))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __deepcopy__(self, memo: object) -> "View":
        return self


class Authored:
    """Variables from the project's own files, which keep their templates and stay in their vaults."""

    def __init__(self, value: object) -> None:
        self.value = value


def encode(value: object, authored: bool = False) -> object:
    def each(items: Iterable[object]) -> list[object]:
        return [encode(item, authored) for item in items]

    match value:
        case None | bool():
            return value
        case str():
            return {"trusted": value} if authored and is_trusted_as_template(value) else value
        case int():
            return value if abs(value) < 2**63 else {"int": str(value)}
        case float():
            return {"float": repr(float(value))}
        case Authored():
            return encode(value.value, authored=True)
        case View():
            return None if value.handle is None else {"view": value.handle}
        case _ if isinstance(value, EncryptedString):
            return {"sealed": VaultHelper.get_ciphertext(value, with_tags=False)} if authored else str(value)
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case Mapping():
            return {"dict": each(part for pair in value.items() for part in pair)}
        case tuple():
            return {"tuple": each(value)}
        case list() | set() | frozenset():
            return each(value)
        case datetime.datetime():
            offset = value.utcoffset()
            seconds = None if offset is None else int(offset.total_seconds())
            return {"datetime": [value.replace(tzinfo=None).isoformat(), seconds]}
        case datetime.date():
            return {"date": value.isoformat()}
        case datetime.timedelta():
            return {"timedelta": value.total_seconds()}
        case _:
            return str(value)
