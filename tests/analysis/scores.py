"""Made-up final scores of one config on many seeds."""

CENTRE = 300  # the interquartile mean of both kinds


def normal(rng, size):
    return rng.normal(CENTRE, 40, size)


def bimodal(rng, size):
    """Half the runs solve the task, and half collapse."""
    return rng.normal(rng.choice([CENTRE - 200, CENTRE + 200], size), 50)
