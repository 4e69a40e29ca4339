"""A container's CPU and memory limits, under cgroup v2 or v1."""

from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def cpu_limit(root: Path = ROOT) -> float | None:
    """Give the limit in cores, or None if there is none."""
    limit = _numbers(root / "cpu.max") or _numbers(root / "cpu/cpu.cfs_quota_us", root / "cpu/cpu.cfs_period_us")
    return limit[0] / limit[1] if limit and limit[0] > 0 else None  # v1 writes no limit as -1


def memory_limit(root: Path = ROOT) -> int | None:
    """Give the limit in bytes. For no limit, v2 gives None and v1 a number larger than any machine's memory."""
    limit = _numbers(root / "memory.max") or _numbers(root / "memory/memory.limit_in_bytes")
    return limit[0] if limit else None


def _numbers(*files: Path) -> list[int]:
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):  # the other version's file, or `max`
        return []
