"""The memory limit that Linux control groups put on this process."""

import sys
from functools import cache
from pathlib import Path

# By the controller field of /proc/self/cgroup, which is empty in version 2.
_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


@cache
def read_memory_limit(root: Path = Path("/")) -> int:
    """Return the lowest limit, in bytes, of the process's cgroup and its ancestors."""
    membership = root / "proc/self/cgroup"
    limits = [sys.maxsize]
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        for controller in _LIMIT_FILES.keys() & controllers.split(","):
            mount, filename = _LIMIT_FILES[controller]
            relative = Path(group.lstrip("/"))
            for ancestor in (relative, *relative.parents):
                path = root / "sys/fs/cgroup" / mount / ancestor / filename
                if path.exists() and (limit := path.read_text().strip()).isdigit():
                    limits.append(int(limit))
    return min(limits)
