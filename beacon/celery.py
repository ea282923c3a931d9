"""What `celery -A beacon` loads."""

from beacon.client import Beacon
from beacon.errors import ConfigError
from beacon.tasks import Tasks

try:
    app = Tasks(Beacon.from_config()).app
except ConfigError as error:
    raise SystemExit(f"beacon: {error}") from None
