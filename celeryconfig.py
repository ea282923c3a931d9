"""Optional. Beside beacon.yaml, this file changes Celery's settings for Beacon's workers.

Only `worker_*`, `event_*`, `broker_transport_options`, `broker_use_ssl` and `task_send_sent_event` are read.
"""

# Replace a pool child that has grown past 1 GB, as a resolver that leaks would make it.
worker_max_memory_per_child = 1_000_000
