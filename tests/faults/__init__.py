"""The fault suite: real processes are broken at seeded moments, and judged by what the providers received."""
