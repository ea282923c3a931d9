"""`beacon serve`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from beacon.cli.common import configured, server_options
from beacon.client import Beacon

if TYPE_CHECKING:
    from flask import Flask


@click.command()
@server_options(port=8000)
@click.pass_obj
def serve(config: Path | None, host: str, port: int, workers: int) -> None:
    """Serve webhooks, the dashboard, metrics and the HTTP API, for a host without Flask."""
    from beacon import serving

    configured()  # A wrong config stops the command here, rather than each worker in turn.
    serving.serve(partial(create_app, config), host=host, port=port, workers=workers)


def create_app(config: Path | None) -> "Flask":
    from flask import Flask

    from beacon import api
    from beacon.admin import metrics
    from beacon.admin.dashboard.login import token_check

    beacon = Beacon.from_config(config)
    app = Flask("beacon", static_folder=None)
    app.register_blueprint(beacon.webhooks_blueprint())
    token = beacon.settings.admin_token
    is_admin = token_check(token.get_secret_value()) if token else None
    app.register_blueprint(metrics.blueprint(beacon, is_admin))
    if is_admin:
        app.register_blueprint(beacon.dashboard_blueprint(authorize=is_admin))
    if beacon.settings.api_tokens:
        app.register_blueprint(api.blueprint(beacon))
    return app
