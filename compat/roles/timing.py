"""A converged run beside Ansible with Mitogen, and beside one ssh command."""

from dataclasses import dataclass
from statistics import median

from compat.roles.host import Fault, Host, recap
from compat.stopwatch import ansible_playbook

LEAST_SPEEDUP = 10
MOST_TIMES_FLOOR = 1.5
SHORT_RUNS = 3
"""How often the short runs are made for each one of Mitogen."""
HEADINGS = ["Own commands", "Floor", "Aplomb", "Ansible with Mitogen", "Target"]


@dataclass(frozen=True)
class Times:
    """Medians, in seconds. The role's own commands are part of `aplomb` and `mitogen`."""

    commands: float
    floor: float
    aplomb: float
    mitogen: float

    def speedup(self) -> float:
        return (self.mitogen - self.commands) / (self.aplomb - self.commands)

    def times_floor(self) -> float:
        return (self.aplomb - self.commands) / self.floor

    def is_on_target(self) -> bool:
        return self.speedup() >= LEAST_SPEEDUP or self.times_floor() <= MOST_TIMES_FLOOR

    def cells(self) -> list[str]:
        seconds = [f"{time:.2f} s" for time in (self.commands, self.floor, self.aplomb, self.mitogen)]
        ratios = f"{self.speedup():.1f} times faster, {self.times_floor():.2f} times the floor"
        return [*seconds, f"{ratios}: {'met' if self.is_on_target() else '**missed**'}"]


def time_own_commands(host: Host) -> float:
    script = "\n".join(["TIMEFORMAT=%R; { time {", ":", *host.role.commands, "} &>/dev/null; } 2>&1"])
    return float(host.shell(script))


def measure(host: Host, apply: list[str], repetitions: int) -> Times:
    role = host.role
    read_units = f" && systemctl show -p ActiveState,UnitFileState {role.units}" if role.units else ""
    commands = {
        "floor": ["ssh", "h1", f"sha256sum {role.files}{read_units}"],
        "aplomb": apply,
        "mitogen": [*ansible_playbook("mitogen"), "site.yml"],
    }
    seconds: dict[str, list[float]] = {tool: [] for tool in commands}
    recaps = set()
    for tool in (["floor", "aplomb"] * SHORT_RUNS + ["mitogen"]) * repetitions:
        sample = host.run(f"time-{tool}", commands[tool])
        if not sample.connections:
            raise Fault(f"{tool} reused a connection")
        if tool != "floor":
            recaps.add(recap(sample))
        seconds[tool].append(sample.seconds)
    if len(recaps) > 1 or " changed=0 " not in min(recaps):
        raise Fault(f"the runs were not all converged: {recaps}")
    # The least, so that a slow turn cannot flatter Aplomb.
    own = min(time_own_commands(host) for _ in range(SHORT_RUNS)) if role.commands else 0
    return Times(own, **{tool: median(times) for tool, times in seconds.items()})
