"""Benchmarks. Run them from the root of the checkout, such as `python -m benchmarks.drain`."""
