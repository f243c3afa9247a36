"""Memory, battery, heat, metered networks and sleep: one file per source."""
