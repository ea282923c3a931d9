"""Watching items: CSV files in, and notifications out to the subscriptions that match."""
