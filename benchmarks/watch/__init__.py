"""Benchmarks of watching items."""
