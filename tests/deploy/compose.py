"""docker-compose.yml, as docker-compose reads it."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from secrets import token_hex

from beacon.embedded import programs
from beacon.encryption import generate_key

CHECKOUT = Path(__file__).parents[2]
SECRETS = {"BEACON_KEY": generate_key()} | {
    name: token_hex(16)
    for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "BEACON_API_TOKEN", "BEACON_ADMIN_TOKEN")
}


def read_compose(folder, variables):
    """`docker-compose config`, which needs no engine. It runs on a copy, away from any .env of the checkout."""
    found = programs.find("docker-compose", os.get_exec_path(), minimum=(2, 24))
    program = (found or programs.install("docker-compose", "5")) / "docker-compose"
    shutil.copy(CHECKOUT / "docker-compose.yml", folder)
    return subprocess.run(
        [program, "config", "--format", "json"],
        cwd=folder,
        env={"HOME": str(folder), **variables},
        capture_output=True,
        text=True,
    )


def services(folder):
    result = read_compose(folder, SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout.replace("$$", "$"))["services"]
