FROM python:3.13-slim

ENV PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 BEACON_CONFIG=/config/beacon.yaml

COPY pyproject.toml README.md LICENSE /source/
COPY beacon /source/beacon
COPY pytest_beacon /source/pytest_beacon
RUN pip install --no-cache-dir "/source[flower,jinja,chat]" \
    && rm -r /source \
    && useradd --uid 10001 --create-home beacon

USER 10001
WORKDIR /home/beacon
CMD ["celery", "-A", "beacon", "worker"]
