"""The owner's policy and the state machine that obeys it."""
