"""Forwarding jobs to an HTCondor pool, and bringing back what comes of them."""
