"""Ends process groups and removes folders whose owner died without doing so, even by SIGKILL.

The owner lists them down a pipe to this file, run as a script in a session of its own. The kernel
closes the pipe when the owner ends, and the script clears what is still listed. It imports only
the standard library, so it starts in milliseconds.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import threading
import time

_lock = threading.Lock()
_pipe: int | None = None


def watch_group(group: int, first_signal: int) -> None:
    """If this process dies, the group gets `first_signal`, and SIGKILL should that not end it."""
    _tell("group", group, first_signal)


def watch_folder(folder: str) -> None:
    _tell("folder", folder)


def forget(group_or_folder: int | str) -> None:
    _tell("forget", group_or_folder)


def signal_group(group: int, number: int) -> bool:
    """Signal a process group, and say whether it had any member."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):  # macOS gives EPERM for a group of zombies.
        return False
    return True


def _tell(*order: int | str) -> None:
    global _pipe
    with _lock:
        if _pipe is None:
            orders, _pipe = os.pipe()
            os.posix_spawn(
                sys.executable,
                [sys.executable, "-I", "-S", __file__],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, orders, 0)],
                setsid=True,
            )
            os.close(orders)
        os.write(_pipe, json.dumps(order).encode() + b"\n")


def _leave_to_parent() -> None:
    """A forked child must not hold the pipe open after the owner has died."""
    global _lock, _pipe
    if _pipe is not None:
        os.close(_pipe)
    _lock, _pipe = threading.Lock(), None


def _main() -> None:
    groups: dict[int, int] = {}
    folders: set[str] = set()
    for line in sys.stdin:
        match json.loads(line):
            case ["group", group, first_signal]:
                groups[group] = first_signal
            case ["folder", folder]:
                folders.add(folder)
            case ["forget", key]:
                groups.pop(key, None)
                folders.discard(key)

    alive = [group for group, first_signal in groups.items() if signal_group(group, first_signal)]
    deadline = time.monotonic() + 6
    while alive and time.monotonic() < deadline:
        time.sleep(0.02)
        alive = [group for group in alive if signal_group(group, 0)]
    for group in alive:
        signal_group(group, signal.SIGKILL)
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)


if __name__ == "__main__":
    _main()
else:
    os.register_at_fork(after_in_child=_leave_to_parent)
