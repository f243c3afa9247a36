"""The local and scheduler universes: jobs that run on the submitting machine, as their user."""
