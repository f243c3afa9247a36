"""File formats: text to values and back."""
