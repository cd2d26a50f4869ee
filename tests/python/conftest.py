from collections.abc import Iterator

import pytest
from hypothesis import HealthCheck, settings

import tilewright as tw

# Every run draws the same examples, so running a failed test again replays it; the failure also prints a
# decorator that replays that one example. `--hypothesis-profile=explore` searches further, at random.
settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("explore", settings.get_profile("repeatable"), derandomize=False, max_examples=2000)
if settings.get_current_profile_name() != "explore":
    settings.load_profile("repeatable")


@pytest.fixture
def restore_threads() -> Iterator[None]:
    before = tw.get_num_threads()
    yield
    tw.set_num_threads(before)
