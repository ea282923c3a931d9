"""Files on disk: the watched folder, reading rows, and reports of problems."""
