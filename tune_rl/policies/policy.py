"""The base of every policy: acting, and filters."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from tune_rl.config.base import AlgorithmConfig
from tune_rl.errors import ConfigError
from tune_rl.nn.actions import Actions, actions_for
from tune_rl.nn.compiled.acting import correlated_normals
from tune_rl.nn.compiled.jit import Array, Floats, Integers
from tune_rl.nn.compiled.random import Rng, new_rng
from tune_rl.nn.network import Weights as Weights
from tune_rl.nn.observations import ObservationEncoder, Space
from tune_rl.policies.filters import Filter, ObservationFilter, RewardFilter


class Acting(NamedTuple):
    """How to choose a batch of actions."""

    explore: bool
    rng: Rng  # the only source of randomness to use
    envs: slice | Integers | None = None  # each row's place among all sampling environments
    noise: Array | None = None  # what each row's exploration remembers; NaN at an episode's start


class Policy:
    """Maps observations to actions. A subclass that does not learn needs only `compute_actions`.

    `get_weights()` and `set_weights(weights)` work on arrays by name. `get_exploration_state()`,
    also spelt `get_exploration_info()`, gives what is applied now, such as `cur_epsilon`.
    """

    kind: ClassVar[str | None] = None  # the algorithm whose policy this is, for checkpoints
    # The config keys that decide how the policy acts, which a checkpoint needs to rebuild it.
    architecture_keys: ClassVar[tuple[str, ...]] = ()
    state_size = 0
    epsilons: Array = np.zeros(0)  # of each sampling environment, if the policy explores by them
    is_adaptive = False  # whether a bandit chooses them

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        config: AlgorithmConfig,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.config = config
        self.device = device
        self.encoder = ObservationEncoder(observation_space)
        self.actions = self._actions()
        mask_size = self.encoder.mask_size
        if mask_size not in (0, self.actions.mask_size):
            raise ConfigError(
                f"env: an action_mask of {mask_size} does not fit {action_space}, which has "
                f"{self.actions.mask_size} discrete options in all."
            )
        self.timestep = 0
        self.sampled_envs = slice(0)  # which of all sampling environments this copy acts in
        self.observation_filter: ObservationFilter | None = None
        self.reward_filter: RewardFilter | None = None
        self._single_action_rng = new_rng(seed)

    @property
    def raw_columns(self) -> tuple[str, ...]:
        """The columns of its sampled rows that its filters have yet to scale."""
        return ()

    def _actions(self) -> Actions:
        """How this kind of policy takes `action_space`. Raises `ConfigError` if it cannot."""
        return actions_for(self.action_space)

    @property
    def is_built_in(self) -> bool:
        return built_in_class(type(self)) is type(self)

    def compute_actions(
        self, obs: Array, state: Floats | None, acting: Acting
    ) -> tuple[Array, Floats | None]:
        """An action for each row of encoded, filtered observations, and the next LSTM state."""
        raise NotImplementedError

    def initial_noise(self, rows: int) -> Array:
        """`Acting.noise` for that many new episodes."""
        return np.full((rows, self.actions.log_stds), np.nan)

    def arm_of(self, noise: Array) -> int | None:
        """The bandit's arm in the episode that has this row of `Acting.noise`, if there is one."""
        return None

    def exploration_noise(self, rows: int, acting: Acting, correlation: float) -> Array:
        """A standard normal for each continuous action, correlated with its episode's last one.

        The next step overwrites the array.
        """
        noise = self.initial_noise(rows) if acting.noise is None else acting.noise
        correlated_normals(noise, correlation, acting.rng)
        return noise

    def compute_single_action(
        self,
        obs: Any,
        state: Any = None,
        *,
        explore: bool = False,
        full_fetch: bool = False,
        action_mask: Any = None,
    ) -> Any:
        """Chooses an action.

        Args:
            obs: The environment's raw observation.
            state: For an LSTM: `initial_state()` at an episode's start, and then the state that
                each call returns.
            explore: Whether to act as in training. Otherwise it is greedy.
            full_fetch: Whether to return the state and more, for any policy.
            action_mask: For an environment that gives its mask apart from the observation.

        Returns:
            The action. With `state` or `full_fetch`, `(action, state, info)`.

        Raises:
            ValueError: The policy has an LSTM, and `state` is missing.
        """
        as_tuple = full_fetch or state is not None
        if self.state_size and not as_tuple:
            raise ValueError(
                "This policy has an LSTM. Pass state=policy.initial_state() at the start of an "
                "episode, and then the state that each call returns."
            )
        encoded = self.encoder(self.encoder.with_mask(obs, action_mask))[None]
        if self.observation_filter:
            encoded = self.observation_filter(encoded, update=False)
        state_in = None
        if self.state_size:
            given = self.initial_state() if state is None or not len(state) else state
            state_in = np.array(given, np.float32).reshape(1, self.state_size)
        acting = Acting(explore, self._single_action_rng)
        actions, state_out = self.compute_actions(encoded, state_in, acting)
        action = self.actions.for_env(actions)[0]
        if not as_tuple:
            return action
        next_state = [] if state_out is None else [state_out[0]]
        return action, next_state, self.action_info(encoded, state_in, actions)

    def action_info(self, obs: Array, state: Floats | None, actions: Array) -> dict[str, Any]:
        """What `full_fetch` tells about a batch of one."""
        return {}

    def initial_state(self) -> list[Floats]:
        return [np.zeros(self.state_size, np.float32)] if self.state_size else []

    def set_timestep(self, timestep: int) -> None:
        """Bring everything that is scheduled, or read from `config`, to this step."""
        self.timestep = timestep

    def get_exploration_state(self) -> dict[str, float]:
        return {"cur_epsilon": 0.0, "last_timestep": self.timestep}

    def get_exploration_info(self) -> dict[str, float]:
        return self.get_exploration_state()

    def get_weights(self) -> Weights:
        return {}

    def set_weights(self, weights: Weights) -> None:
        if weights:
            raise ValueError(f"{type(self).__name__} has no weights, but got {list(weights)}.")

    @property
    def filters(self) -> dict[str, Filter]:
        both = {"observation": self.observation_filter, "reward": self.reward_filter}
        return {name: active for name, active in both.items() if active}

    def get_shared(self) -> Weights:
        """What all its copies need to act alike, beside weights and filters. Any may be absent."""
        return {} if self.encoder.origin is None else {"origin": self.encoder.origin}

    def set_shared(self, state: Weights) -> None:
        self.encoder.origin = state.get("origin")

    def get_state(self) -> Weights:
        """All that a checkpoint keeps, as arrays named `group/name`."""
        state = {f"weights/{name}": array for name, array in self.get_weights().items()}
        state |= self.get_shared()
        return state | {f"filters/{name}": each.moments for name, each in self.filters.items()}

    def set_state(self, state: Weights) -> None:
        self.set_weights(group_of(state, "weights"))
        self.set_shared(state)
        for name, each in self.filters.items():
            each.replace_moments(state[f"filters/{name}"])


def built_in_class(cls: type[Any]) -> type[Any]:
    """The nearest of a class and its bases that is not a user's."""
    return next(base for base in cls.__mro__ if base.__module__.startswith("tune_rl."))


def group_of(state: Weights, group: str) -> Weights:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
