"""Sizes past which a request is taken for a mistake, and refused before any work is done."""

import math

#: Words drawn for one input.
DRAWS = 100_000
#: Slots for topics, super-classes or new classes. Some moves compare every pair of them.
SLOTS = 10_000
#: Tokens in a corpus, and entries of any table of the HDP. Its samplers hold several copies.
TOKENS = 2**28
#: Entries of any other one array: 4 GB in float32.
ENTRIES = 2**30
#: Gibbs sweeps or temperatures in one call, whose keys are all drawn at the start.
SWEEPS = 10**8
#: Pixels along one side of a front end's output.
SIDE = 1024
#: Steps of one run, which are counted in 32 bits.
STEPS = 2**31 - 1
#: Trials of a binomial unit. Beyond this, float32 would spoil its draws.
TRIALS = 2**18


def require(limit: int, **factors: float) -> None:
    """Refuse sizes whose product is above `limit`."""
    if (total := math.prod(map(int, factors.values()))) > limit:
        sizes = " x ".join(f"{int(size):,}" for size in factors.values())
        sizes += f" = {total:,}" if len(factors) > 1 else ""
        raise ValueError(
            f"Expected {' x '.join(factors)} to be at most {limit:,}, got {sizes}. "
            "Check for a slip, or make the problem smaller."
        )
