"""`idlepool.Executor`: Python calls as jobs."""
