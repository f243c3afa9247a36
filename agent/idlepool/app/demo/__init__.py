"""`idlepool demo`: real processes on loopback, with the owners played."""
