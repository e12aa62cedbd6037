"""For each requirement on standard input, prints the installed version and whether it is met.

It uses the copy of `packaging` inside pip, which is far quicker than starting pip itself.
"""

import sys
from importlib import metadata

from pip._vendor.packaging.requirements import Requirement

WITH_DEPENDENCIES = "--no-deps" not in sys.argv


def version_of(requirement: Requirement) -> str:
    try:
        return metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        return ""


def applies(requirement: Requirement, extras: "set[str]") -> bool:
    return not requirement.marker or any(
        requirement.marker.evaluate({"extra": extra}) for extra in extras | {""}
    )


def is_met(requirement: Requirement, seen: "set[str]") -> bool:
    if str(requirement) in seen:
        return True
    seen.add(str(requirement))
    version = version_of(requirement)
    if not version or not requirement.specifier.contains(version, prereleases=True):
        return False
    needs = map(Requirement, (WITH_DEPENDENCIES and metadata.requires(requirement.name)) or [])
    return all(is_met(need, seen) for need in needs if applies(need, requirement.extras))


for line in sys.stdin:
    asked = Requirement(line.strip())
    verdict = ("met" if is_met(asked, set()) else "unmet") if applies(asked, set()) else "moot"
    sys.stdout.write(f"{verdict} {version_of(asked)}\n")
