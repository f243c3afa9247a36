"""Makes every run of a property test try the same examples."""

from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers


def seed_examples():
    settings.register_profile(
        "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    settings.load_profile("seeded")
    # Hypothesis also draws on the constants of loaded modules, so examples would depend on what ran before.
    providers._get_local_constants = lambda: providers._local_constants
