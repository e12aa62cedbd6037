"""The inputs of `bench/large`. Each writes a project of the given size, and yields the steps to time."""

import filecmp
import hashlib
import http.server
import json
import os
import subprocess
import tarfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from large_steps import VIEWS, Site, Step, apply, converge, drift, explain, in_turns, init, lint, look_back

from compat.harness import TOOLS, output_of

MEGABYTE = 1 << 20


def tasks(site: Site, count: int) -> Iterator[Step]:
    """Sets of ten tasks: half in the play, and half in roles of a hundred."""
    files: dict[str, str] = {}
    sets = []
    for n in range(count // 10):
        word, folder = site.word(), f"{{{{ out }}}}/{n}"
        sets.append(
            f"  - {{name: Fact {n}, set_fact: {{fact_{n}: {word}}}}}\n"
            f"  - {{name: Folder {n}, file: {{path: '{folder}', state: directory, mode: '0755'}}}}\n"
            f"  - {{name: Copy {n}, copy: {{content: '{{{{ fact_{n} }}}}', dest: '{folder}/a'}}}}\n"
            f"  - {{name: Page {n}, template: {{src: page.j2, dest: '{folder}/b'}}, vars: {{n: {n}}}}}\n"
            f"  - {{name: Script {n}, copy: {{src: script.sh, dest: '{folder}/c', mode: '0755'}}}}\n"
            f"  - {{name: Text {n}, copy: {{content: {word}, dest: '{folder}/d'}}}}\n"
            f"  - {{name: Look {n}, stat: {{path: '{{{{ out }}}}'}}, register: seen_{n}}}\n"
            f"  - {{name: Check {n}, assert: {{that: seen_{n}.stat.isdir, quiet: true}}}}\n"
            f"  - {{name: Say {n}, debug: {{msg: '{{{{ fact_{n} }}}}'}}}}\n"
            f"  - {{name: Skip {n}, file: {{path: '{folder}/e', state: touch}}, when: not fact_{n}}}\n"
        )
        files |= {f"{n}/a": word, f"{n}/b": f"page {n}\n", f"{n}/c": "exit\n", f"{n}/d": word}
    half = len(sets) // 2
    for first in range(0, half, 10):
        site.write(f"roles/r{first}/tasks/main.yml", "".join(sets[first : min(first + 10, half)]))
        site.write(f"roles/r{first}/defaults/main.yml", f"r{first}_port: {first}\n")
    site.write("templates/page.j2", "page {{ n }}\n")
    site.write("files/script.sh", "exit\n")
    roles = ", ".join(f"r{first}" for first in range(0, half, 10))
    site.begin("".join(sets[half:]), head=f"  roles: [{roles}]\n")
    yield from converge(site, 9 * len(sets), 5 * len(sets), 5 * len(sets), lambda: site.has(files))
    yield lint(count)
    yield explain("explain a variable", "one", "r0_port", "defaults/main.yml")
    yield init(site)
    site.write("aplomb.yml", "name: large\nplaybook: site.yml\ninventory: inventory\n")
    yield from look_back(site, 5 * len(sets), "0/a")


def write_items(site: Site, count: int) -> dict[str, str]:
    files = {f"f{n}": site.word() for n in range(count)}
    entries = "".join(f"- {{name: {name}, text: {text}}}\n" for name, text in files.items())
    site.write("group_vars/all/items.yml", f"entries:\n{entries}")
    return files


def loop(site: Site, count: int) -> Iterator[Step]:
    files = write_items(site, count)
    site.begin(
        "  - copy: {content: '{{ item.text }}', dest: '{{ out }}/{{ item.name }}'}\n"
        "    loop: '{{ entries }}'\n"
    )
    yield from converge(site, 1, 1, count, lambda: site.has(files))
    yield from look_back(site, count, "f0")


def registering_loop(site: Site, count: int) -> Iterator[Step]:
    write_items(site, count)
    site.begin(
        "  - {stat: {path: '{{ out }}/{{ item.name }}'}, loop: '{{ entries }}', register: seen}\n"
        "  - file: {path: '{{ out }}/{{ item.item.name }}', state: absent}\n"
        "    loop: '{{ seen.results }}'\n"
        "    when: not item.stat.exists and entries | length > 0\n"
        f"  - assert: {{that: seen.results | rejectattr('stat.exists') | list | length == {count}}}\n"
    )
    yield apply("apply", 3, 0)
    yield drift("drift", 0).only(0)


def including_loop(site: Site, count: int) -> Iterator[Step]:
    files = write_items(site, count)
    site.write("one.yml", "- copy: {content: '{{ item.text }}', dest: '{{ out }}/{{ item.name }}'}\n")
    site.begin("  - {include_tasks: one.yml, loop: '{{ entries }}'}\n")
    yield from in_turns(converge(site, 2 * count, count, count, lambda: site.has(files)))


def growing_loop(site: Site, count: int) -> Iterator[Step]:
    last = write_items(site, count)[f"f{count - 1}"]
    site.begin(
        "  - set_fact: {texts: '{{ texts | default([]) + [item.text] }}'}\n"
        "    loop: '{{ entries }}'\n"
        f"  - assert: {{that: [texts | length == {count}, \"texts[-1] == '{last}'\"]}}\n"
        "  - file: {path: '{{ out }}', state: directory}\n"
    )
    yield apply("apply", 3, 0)
    yield drift("drift", 0).only(0)


def write_tree(site: Site, top: Path, count: int) -> dict[str, str]:
    """Fifty files to a folder."""
    files = {f"d{n // 50}/f{n}": f"{site.word()}\n" for n in range(count)}
    for name, text in files.items():
        site.write(top / name, text)
    return files


def copied_tree(site: Site, count: int) -> Iterator[Step]:
    files = write_tree(site, site.project / "files/tree", count)
    site.begin("  - copy: {src: tree/, dest: '{{ out }}/'}\n")
    resources = count + count // 50
    yield from in_turns(converge(site, 1, 1, resources, lambda: site.has(files)))
    yield lint(1)
    yield from in_turns(look_back(site, resources, "d0/f0"))


def walked_tree(site: Site, count: int) -> Iterator[Step]:
    site.begin(
        "  - {file: {path: '{{ out }}', recurse: true, mode: 'u=rwX,go='}, tags: recurse}\n"
        "  - {find: {paths: '{{ out }}', recurse: true}, register: found, tags: find}\n"
        f"  - {{assert: {{that: found.files | length == {count}}}, tags: find}}\n"
    )
    files = write_tree(site, site.out, count)

    def loosen() -> None:
        for name in files:
            (site.out / name).chmod(0o644)

    def is_tight() -> bool:
        return all((site.out / name).stat().st_mode & 0o777 == 0o600 for name in files)

    recurse = ("--tags", "recurse")
    yield apply("recurse, --check --diff", 1, 1, *recurse, "--check", "--diff")
    yield replace(apply("recurse, first", 1, 1, *recurse), before=loosen, holds=is_tight)
    yield apply("recurse, converged", 1, 0, *recurse)
    yield drift("recurse, drift", 0, "pending", *recurse).only(0)
    yield apply("find", 2, 0, "--tags", "find")


def watched_tree(site: Site, count: int) -> Iterator[Step]:
    site.begin(
        "  - file: {path: '{{ out }}', state: directory}\n", settings=f"drift: {{watch: {site.out}}}\n"
    )
    write_tree(site, site.out, count)
    yield drift("drift", count, "unmanaged")


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def write_blob(site: Site, megabytes: int) -> Path:
    """A file and an archive of it. Both are mostly holes, so only their copies take room."""
    blob, size = site.project / "files/blob", megabytes * MEGABYTE
    blob.parent.mkdir(parents=True)
    member = tarfile.TarInfo("blob")
    member.size, member.uid, member.gid = size, os.getuid(), os.getgid()
    with blob.open("wb") as bare, blob.with_suffix(".tar").open("wb") as archive:
        start = archive.write(member.tobuf())
        for offset in range(0, size, MEGABYTE):
            stamp = site.random.randbytes(64)
            os.pwrite(bare.fileno(), stamp, offset)
            os.pwrite(archive.fileno(), stamp, start + offset)
        bare.truncate(size)
        archive.truncate(start + size + tarfile.RECORDSIZE)
    return blob


def big_file(site: Site, megabytes: int) -> Iterator[Step]:
    blob = write_blob(site, megabytes)
    with blob.open("rb") as content:
        checksum = hashlib.file_digest(content, "sha1").hexdigest()

    def arrived() -> bool:
        filecmp.clear_cache()
        return filecmp.cmp(blob, site.out / "blob", shallow=False)

    with serving(blob.parent) as url:
        modules = {
            "copy": "{src: blob, dest: '{{ out }}/blob'}",
            "fetch": f"{{src: {blob}, dest: '{{{{ out }}}}/blob', flat: true}}",
            "get_url": f"{{url: '{url}/blob', dest: '{{{{ out }}}}/blob', checksum: 'sha1:{checksum}'}}",
            "unarchive": f"{{src: {blob}.tar, dest: '{{{{ out }}}}', remote_src: true}}",
        }
        for turn, (module, arguments) in enumerate(modules.items()):
            site.begin(f"  - {module}: {arguments}\n")
            if module == "copy":
                yield apply("copy, --check --diff", 1, 1, "--check", "--diff").only(turn)
                yield drift("copy, drift, pending", 1).only(turn)
            yield replace(apply(f"{module}, first", 1, 1), holds=arrived).only(turn)
            yield apply(f"{module}, converged", 1, 0).only(turn + 1)
            if module != "fetch":
                yield drift(f"{module}, drift", 0).only(turn + 1)
    stat = ("run", "all", "-m", "stat", "-a", f"path={blob}")
    yield Step("run stat", stat, {"plain": (checksum, 1)})


def write_inventory(site: Site, count: int, form: str) -> None:
    """Each host is in a rack of a hundred and one of twenty tiers. Every tenth has `host_vars`."""
    groups: dict[str, dict[str, dict[str, str]]] = {}
    for n in range(count):
        groups.setdefault(f"rack{n // 100}", {})[f"node{n}"] = {"serial_no": site.word()}
        groups.setdefault(f"tier{n % 20}", {})[f"node{n}"] = {}
        if n % 10 == 0:
            site.write(f"host_vars/node{n}.yml", f"owner: team{n}\n")
    racks = [group for group in groups if group.startswith("rack")]
    for rack in racks:
        site.write(f"group_vars/{rack}.yml", f"switch: {rack}-switch\n")
    lines = []
    for group, hosts in groups.items():
        lines.append(f"[{group}]" if form == "ini" else f"{group}:\n  hosts:")
        for host, values in hosts.items():
            pairs = [f"{name}={value}" for name, value in values.items()]
            lines.append(" ".join([host, *pairs]) if form == "ini" else f"    {host}: {json.dumps(values)}")
    if form == "ini":
        lines += ["[site:children]", *racks]
    else:
        lines += ["site:\n  children:", *(f"    {rack}:" for rack in racks)]
    site.write("inventory", "\n".join(lines) + "\n")


def inventory(form: str, site: Site, count: int) -> Iterator[Step]:
    write_inventory(site, count, form)
    site.begin(
        "  - {debug: {msg: '{{ switch }} {{ groups.site | length }}'}}\n"
        "  - {file: {path: '{{ out }}', state: directory}, run_once: true}\n",
        hosts="site",
    )
    for flags, evidence in {
        "--list": ('"serial_no"', count),
        "--list --yaml": ("serial_no:", count),
        "--graph": (r"--node\d+$", 2 * count),
        "--host node10": ("team10", 1),
    }.items():
        yield Step(f"inventory {flags}", ("inventory", *flags.split()), {"": evidence})
    pattern = "site:&tier*:!tier1:!~node.*5$:!rack0"
    chosen = sum(n >= 100 and n % 20 != 1 and n % 10 != 5 for n in range(count))
    yield Step("run --list-hosts", ("run", pattern, "--list-hosts"), {"": (r"node\d+$", chosen)})
    yield apply("apply --limit, one host", 2, 0, "--limit", "node7").only(1)
    if form == "yaml":
        return
    site.write("some", "".join(f"node{n}\n" for n in range(0, count, 2)))
    listed = ("apply", "--list-hosts", "--limit", "@some")
    yield Step("--limit @FILE of half", listed, {"": (r"node\d+$", count // 2)})
    debug = ("run", "all", "-m", "debug", "-a", "var=serial_no")
    yield Step("run debug on all", debug, dict.fromkeys(VIEWS, (r"w[0-9a-f]{12}", count)))
    yield drift("drift --limit, one host", 0, "pending", "--limit", "node7").only(0)
    yield explain("explain a variable", "node10", "owner", "team10")
    yield lint(2)
    yield init(site)


def host_variables(on_each: bool, site: Site, count: int) -> Iterator[Step]:
    addresses = {f"node{n}": site.word() for n in range(count)}
    lines = "".join(f"{host} address={address}\n" for host, address in addresses.items())
    site.write("inventory", f"[fleet]\n{lines}")
    site.write("group_vars/fleet.yml", "port: 80\nendpoint: '{{ address }}:{{ port }}'\n")
    site.write(
        "templates/peers.j2",
        "{% for host in groups.fleet %}\n{{ host }} {{ hostvars[host].endpoint }}\n{% endfor %}\n"
        "{{ groups.fleet | map('extract', hostvars, 'address') | unique | length }}\n",
    )
    site.begin(
        "  - template: {src: peers.j2, dest: '{{ out }}/{{ inventory_hostname }}'}\n"
        "    delegate_to: localhost\n",
        hosts="fleet" if on_each else "node0",
    )
    text = "".join(f"{host} {address}:80\n" for host, address in addresses.items()) + f"{count}\n"
    files = dict.fromkeys(addresses if on_each else ["node0"], text)
    steps = converge(site, 1, 1, len(files), lambda: site.has(files), hosts=len(files))
    yield from in_turns(steps) if on_each else steps


def seal_inline(site: Site, values: dict[str, str]) -> None:
    site.write("../password", site.word())
    site.environment["ANSIBLE_VAULT_PASSWORD_FILE"] = str(site.root / "password")
    for name, value in values.items():
        site.write(f"../sealed/{name}", value)
    output_of(
        site.aplomb, "secret", "seal", "--vault", *values, cwd=site.root / "sealed", env=site.environment
    )
    blocks = ((name, (site.root / "sealed" / name).read_text().splitlines()) for name in values)
    text = "".join(f"{name}: !vault |\n  " + "\n  ".join(lines) + "\n" for name, lines in blocks)
    site.write("group_vars/all/tokens.yml", text)


def seal_sops(site: Site, values: dict[str, str]) -> None:
    key = site.root / "age-key"
    subprocess.run([TOOLS / "bin/age-keygen", "-o", key], check=True, capture_output=True)
    site.environment["SOPS_AGE_KEY_FILE"] = str(key)
    recipient = output_of(TOOLS / "bin/age-keygen", "-y", key)
    site.write(".sops.yaml", f"creation_rules:\n- {{path_regex: 'tokens', age: {recipient}}}\n")
    file = "group_vars/all/tokens.sops.yml"
    site.write(file, "".join(f"{name}: {value}\n" for name, value in values.items()))
    output_of(site.aplomb, "secret", "seal", file, cwd=site.project, env=site.environment)


def sealed(seal: Callable[[Site, dict[str, str]], None], site: Site, count: int) -> Iterator[Step]:
    values = {f"token_{n}": site.word() for n in range(count)}
    seal(site, values)
    task = "  - copy: {content: '{{ NAME }}', dest: '{{ out }}/NAME'}\n"
    site.begin("".join(task.replace("NAME", name) for name in values))
    steps = converge(site, count, count, count, lambda: site.has(values))
    yield from in_turns(steps) if seal is seal_inline else steps
    yield Step("run ping", ("run", "all", "-m", "ping"), dict.fromkeys(VIEWS, ("pong", 1)))
    yield Step("inventory --list", ("inventory", "--list"), {"": ('"token_', count)})
    yield lint(count)
    if seal is seal_sops:
        status = ("tokens.sops.yml", 1)
        yield Step("secret status", ("secret", "status"), {"text": status, "json": status})


@dataclass(frozen=True)
class Input:
    title: str
    size: int
    steps: Callable[[Site, int], Iterator[Step]]
    # How many times the work grows with ten times the size.
    growth: int = 10


INPUTS = {
    "tasks": Input("{:,} tasks", 10_000, tasks),
    "loop": Input("A loop of {:,}", 10_000, loop),
    "register": Input("A loop of {:,}, registered", 10_000, registering_loop),
    "include": Input("A loop of {:,} includes", 10_000, including_loop),
    "grow": Input("A list grown {:,} times", 10_000, growing_loop, growth=100),
    "copy-tree": Input("{:,} files, copied", 50_000, copied_tree),
    "walk-tree": Input("{:,} files, walked", 50_000, walked_tree),
    "watch-tree": Input("{:,} files, watched", 50_000, watched_tree),
    "big-file": Input("A file of {:,} MiB", 2_050, big_file),
    "ini": Input("{:,} hosts, INI", 50_000, partial(inventory, "ini")),
    "yaml": Input("{:,} hosts, YAML", 50_000, partial(inventory, "yaml")),
    "hostvars": Input("`hostvars` of {:,}, once", 1_000, partial(host_variables, False)),
    "hostvars-each": Input("`hostvars` of {:,}, on each", 1_000, partial(host_variables, True), growth=100),
    "vault": Input("{:,} `!vault` values", 500, partial(sealed, seal_inline)),
    "sops": Input("{:,} SOPS values", 500, partial(sealed, seal_sops)),
}
