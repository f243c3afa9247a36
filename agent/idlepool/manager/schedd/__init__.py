"""The job queue: its rules, and the SQLite store behind it."""
