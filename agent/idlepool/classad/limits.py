"""Bounds that keep any ad, from anyone, from stalling the process that reads it."""

# Past these, text or a value is refused.
MAX_TEXT = 1_000_000  # characters in an expression or a string
MAX_TERMS = 50_000  # names, literals and operations in an expression; members in a list
MAX_NESTING = 128  # a level takes up to four Python frames to parse, of the interpreter's thousand
MAX_NAME = 256

# Past these, the whole evaluation is error.
MAX_STEPS = 300_000
CHARACTERS_PER_STEP = 8
MAX_DEPTH = 600  # nesting, summed over the attributes being evaluated; a level takes about one Python frame
MAX_REGEX_SECONDS = 0.25

MAX_POLICY_STEPS = 20_000  # for one look at a job's or an owner's policy; real ones take about a hundred

# Past these, a regular expression is invalid.
MAX_PATTERN = 20_000
MAX_ALTERNATIVE = 800
MAX_UNROLLED_PATTERN = 50_000


class OverLimit(Exception):
    """Abandons an evaluation, so that no isError() inside it can carry on spending."""
