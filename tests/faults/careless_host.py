"""Host code whose errors quote all that it is given. The resolver of host_app does so too."""

from pathlib import Path

from beacon import Template


class Templates:
    def resolve(self, type, channel, locale):
        return self if type == "SYSTEM_ALERT" else Template(subject="About ${text}", text="${text}")

    def render(self, context):
        raise ValueError(f"can't render {context}")


class Provider:
    name = "careless"

    def send(self, message):
        raise RuntimeError(f"can't send {message.text} to {message.to}")


def on_dead_letter(letter):
    raise RuntimeError(f"can't warn {Path('planted.txt').read_text()} of {letter}")
