"""What the pool has been and has given over time, and what a monitor reads of it."""
