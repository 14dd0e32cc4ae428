import pytest

from moot.agents.errors import InputError
from moot.trainers.config import GrpoSettings
from moot.trainers.grpo.schedules import within_context


@pytest.mark.parametrize(
    ("chosen", "context", "first_limit", "kept"),
    [
        ({}, 10**6, 2000, 20),
        ({}, 4096, 2000, 19),
        ({}, 2048, 1948, 19),
        ({"first_limit": 1990}, 2048, 1990, 10),
    ],
)
def test_long_prompts_are_left_out_and_only_a_default_limit_gives_way(chosen, context, first_limit, kept):
    settings, fitting = within_context(GrpoSettings(**chosen), [50] * 10 + [100] * 9 + [9000], context)
    assert (settings.first_limit, fitting) == (first_limit, list(range(kept)))


def test_a_context_that_holds_no_rollout_is_bad_input():
    with pytest.raises(InputError, match="a rollout of 500 overflow the model's context of 512"):
        within_context(GrpoSettings(), [50], 512)
