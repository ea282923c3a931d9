# Prometheus rules for Beacon. Every process reports the same figures, hence `max`.
groups:
  - name: beacon
    rules:
      - alert: BeaconRelayStalled
        expr: max(beacon_relay_age_seconds) > 30
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No relay is running, so nothing is being sent.
          description: Run `beacon check`. It says whether beat, the workers or the broker is down.
      - alert: BeaconOldestWait
        expr: max by (stage) (beacon_oldest_wait_seconds) > 300 unless on (stage) max by (stage) (beacon_paused) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Due work in {{ $labels.stage }} has waited {{ $value | humanizeDuration }}.
          description: Run `beacon overview` and `beacon providers`. Add workers, or raise the provider's rate limit.
      - alert: BeaconDeadLetters
        expr: max(beacon_dead_letters) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} deliveries failed for good."
          description: Run `beacon dlq groups`, mend the cause, then replay or discard with --reason.
      - alert: BeaconBreakerOpen
        expr: max by (channel, provider) (beacon_breaker_open) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.provider }} is failing for {{ $labels.channel }}."
          description: Run `beacon providers` for the reason. Deliveries use the fallback, or wait.
      - alert: BeaconMetricsMissing
        expr: absent(beacon_relay_age_seconds)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Beacon's metrics can't be read, so none of its other alerts can fire.
          description: The web process or PostgreSQL is down, or the scrape's token is wrong. Run `beacon check`.
