"""The agent's decisions, as one pure core: events in, instructions out."""
