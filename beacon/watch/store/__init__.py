"""The SQL of items, subscriptions and files' progress."""
