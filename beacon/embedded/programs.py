"""Finds a server's programs on this machine, or installs conda-forge's build into a cache."""

import asyncio
import fcntl
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from beacon.embedded.process import Process, as_user


def find(
    program: str, folders: Iterable[str], *, minimum: tuple[int, int], user: pwd.struct_passwd | None = None
) -> Path | None:
    """The real folder of the first `program` that `user` can run and that is recent enough."""
    for folder in folders:
        path = Path(folder, program).resolve()
        try:
            answer = subprocess.run(
                [path, "--version"], capture_output=True, text=True, check=True, cwd="/", **as_user(user)
            )
        except (OSError, subprocess.CalledProcessError):
            continue
        version = re.search(r"(\d+)\.(\d+)", answer.stdout)
        if version and (int(version[1]), int(version[2])) >= minimum:
            return path.parent
    return None


def cache_folder() -> Path:
    if os.geteuid() == 0:
        # PostgreSQL runs as another user, who can't enter root's home. Only root can write here.
        return Path("/var/cache/beacon")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "beacon").absolute()


def install(package: str, major: str) -> Path:
    """The `bin` folder of a conda-forge package, installed on first use."""
    if not major.isdecimal():
        raise ValueError(f"The version of {package} must be a major version such as '18', not {major!r}")
    cache = cache_folder()
    prefix = cache / f"{package}-{major}"
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        cache.chmod(0o755)
        with open(os.open(cache / "install.lock", os.O_CREAT | os.O_WRONLY, 0o600), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                _install_afresh(f"{package} {major}.*", prefix)
                complete.touch()
    return prefix / "bin"


def _install_afresh(spec: str, prefix: Path) -> None:
    print(f"Installing {spec} from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted install left.
    # A process of its own keeps rattler's threads, event loop and umask out of the caller.
    script = f"import sys, {__name__} as programs; programs._download(*sys.argv[1:])"
    argv = [sys.executable, "-P", "-c", script, spec, str(prefix)]
    with Process(argv, log=prefix.with_name("install.log")) as installer:
        if installer.wait(timeout=1800) != 0:
            raise installer.failure(f"could not install {spec} from conda-forge")


def _download(spec: str, prefix: str) -> None:
    import rattler

    os.umask(0o022)
    downloads = Path(prefix).with_name("downloads")

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)

    asyncio.run(solve_and_install())
