"""A researcher's side: submitting jobs and bringing their results home."""
