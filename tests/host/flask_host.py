"""A Flask host that has a Celery and a provider of its own."""

from pathlib import Path

from celery import Celery
from flask import Flask, current_app

from beacon import NotificationPreference

own_celery = Celery("host")
own_celery.conf.task_always_eager = False


@own_celery.task(name="host.alert")
def alert(key):
    raise AssertionError("only the host's own workers may run this")


def create_app():
    app = Flask(__name__)
    app.config.update(PHONE="+14155550123", SIGNATURE="from Flask")
    return app


class Preferences:
    def resolve(self, user_id):
        return NotificationPreference(user_id, phone=current_app.config["PHONE"], email="ada@example.com")


class Spool:
    name = "spool"

    def __init__(self, spool_file):
        self.file = Path(spool_file)

    def send(self, message):
        if "refuse" in message.text:
            raise RuntimeError(f"can't reach {message.to}")
        with self.file.open("a") as file:
            file.write(f"{message.to} {message.text} {current_app.config['SIGNATURE']}\n")
        return "spool-1"


def on_dead_letter(letter):
    alert.delay(f"{letter.key} {current_app.config['SIGNATURE']}")
