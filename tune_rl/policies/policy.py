"""The base of every policy: acting, and filters."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tune_rl.arrays import Array, Floats, Integers
from tune_rl.config.base import AlgorithmConfig
from tune_rl.errors import ConfigError
from tune_rl.nn.actions import Actions, actions_for
from tune_rl.nn.compiled.acting import correlated_normals
from tune_rl.nn.compiled.random import Rng, new_rng
from tune_rl.nn.frame_stack import FrameStack
from tune_rl.nn.network import Weights as Weights
from tune_rl.nn.observations import ObservationEncoder, RowLayout, Space
from tune_rl.policies.filters import Filter, ObservationFilter, RewardFilter

_NO_STATE = np.zeros((1, 0), np.float32)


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
    state_size = 0  # of an LSTM
    stack: FrameStack | None = None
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
        is_filtered = config.observation_filter == "MeanStdFilter"
        self.encoder = ObservationEncoder(observation_space, bools_as_floats=is_filtered)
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
    def row_layout(self) -> RowLayout:
        """Of the observations that `compute_actions` takes, and batches hold."""
        return self.stack or self.encoder

    @property
    def full_state_size(self) -> int:
        """What a caller carries from step to step: an LSTM's state, and then the stack's."""
        return self.state_size + (self.stack.state_size if self.stack else 0)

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

    def acting_weights(self, explore: bool = False) -> AbstractContextManager[None]:
        """Inside this context, the policy has the weights with which it acts in that way."""
        return nullcontext()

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
            state: For an LSTM or stacked frames: `initial_state()` at an episode's start, and then
                the state that each call returns.
            explore: Whether to act as in training. Otherwise it is greedy, on averaged weights.
            full_fetch: Whether to return the state and more, for any policy.
            action_mask: For an environment that gives its mask apart from the observation.

        Returns:
            The action. With `state` or `full_fetch`, `(action, state, info)`.

        Raises:
            ValueError: The policy has an LSTM or stacks frames, and `state` is missing.
        """
        as_tuple = full_fetch or state is not None
        if self.full_state_size and not as_tuple:
            raise ValueError(
                f"This policy {'has an LSTM' if self.state_size else 'stacks frames'}. Pass "
                "state=policy.initial_state() at the start of an episode, and then the state that "
                "each call returns."
            )
        row = self.encoder(self.encoder.with_mask(obs, action_mask))[None]
        lstm_state, stack_state = self._split_state(state)
        if self.stack:
            row = self.stack.from_state(stack_state, row)
        with self.acting_weights(explore):
            seen = self.observation_filter(row, update=False) if self.observation_filter else row
            acting = Acting(explore, self._single_action_rng)
            actions, next_lstm_state = self.compute_actions(seen, lstm_state, acting)
            info = self.action_info(seen, lstm_state, actions) if as_tuple else {}
        action = self.actions.for_env(actions)[0]
        if not as_tuple:
            return action
        parts = [] if next_lstm_state is None else [next_lstm_state[0]]
        if self.stack:
            parts.append(self.stack.to_state(row, actions)[0])
        next_state = [np.concatenate(parts)] if parts else []
        return action, next_state, info

    def _split_state(self, state: Any) -> tuple[Floats | None, Floats]:
        """A caller's state as the LSTM's and the stack's, each a batch of one."""
        if not self.full_state_size:
            return None, _NO_STATE
        given = self.initial_state() if state is None or not len(state) else state
        whole = np.array(given, np.float32).reshape(1, self.full_state_size)
        lstm_state, stack_state = np.split(whole, [self.state_size], 1)
        return lstm_state if self.state_size else None, stack_state

    def action_info(self, obs: Array, state: Floats | None, actions: Array) -> dict[str, Any]:
        """What `full_fetch` tells about a batch of one."""
        return {}

    def initial_state(self) -> list[Floats]:
        return [np.zeros(self.full_state_size, np.float32)] if self.full_state_size else []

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
        for name, each in self.filters.items():
            state |= {f"filters/{name}": each.moments, f"summaries/{name}": each.summary}
        return state

    def set_state(self, state: Weights) -> None:
        self.set_weights(group_of(state, "weights"))
        self.set_shared(state)
        for name, each in self.filters.items():
            each.replace_summary(state[f"summaries/{name}"])


def built_in_class(cls: type[Any]) -> type[Any]:
    """The nearest of a class and its bases that is not a user's."""
    return next(base for base in cls.__mro__ if base.__module__.startswith("tune_rl."))


def group_of(state: Weights, group: str) -> Weights:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
