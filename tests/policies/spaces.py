"""An action space of each kind."""

import numpy as np
from gymnasium import spaces

from tests.toys import Noise

DISCRETE = {
    "Discrete": spaces.Discrete(3, start=-1),
    "MultiDiscrete": spaces.MultiDiscrete([[2, 3], [4, 2]], np.int16, start=[[0, -5], [7, 1]]),
    "MultiBinary": spaces.MultiBinary([2, 2]),
    "integer_Box": spaces.Box(np.array([-2, 5]), np.array([2, 6]), dtype=np.int32),
    "boolean_Box": spaces.Box(0, 1, (2,), bool),
    "Tuple": spaces.Tuple([spaces.Discrete(2, start=4), spaces.Dict(on=spaces.MultiBinary(2))]),
}
CONTINUOUS = {
    "Box": spaces.Box(np.float32([[0, -np.inf]]), np.float32([[0.1, 5]])),
    "half_Box": spaces.Box(-2, 2, (2,), np.float16),
    "wide_integer_Box": spaces.Box(0, 255, (2,), np.uint8),
    "open_integer_Box": spaces.Box(0, np.inf, (1,), np.int64),
    "Boxes": spaces.Dict([("z", spaces.Box(3, 4, (), np.float64)), ("a", spaces.Box(-1, 0, (2,)))]),
}
MIXED = {
    "Dict": spaces.Dict(throttle=spaces.Box(0, 1, (1,)), gear=spaces.Discrete(3)),
    "nested": spaces.Tuple(
        [CONTINUOUS["Boxes"], DISCRETE["Tuple"], CONTINUOUS["wide_integer_Box"]]
    ),
}


def noise(observation_space, action_space):
    return {"env": Noise, "env_config": {"spaces": (observation_space, action_space)}}
