"""Saving a pool as one file while its manager runs, and making a pool of that file again."""
