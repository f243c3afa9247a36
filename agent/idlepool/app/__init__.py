"""The only place that composes roles."""
