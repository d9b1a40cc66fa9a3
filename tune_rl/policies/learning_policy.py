"""A policy with networks to train: their back end, learning rate, statistics and saved state."""

import contextlib
import copy
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tune_rl.arrays import Floats
from tune_rl.batch import Batch, Stats
from tune_rl.config.base import AlgorithmConfig
from tune_rl.errors import ConfigError, DivergenceError
from tune_rl.migrations import ImageReading
from tune_rl.nn.architecture import Architecture
from tune_rl.nn.compiled.network import CompiledNetwork, is_slower_compiled, why_not_compiled
from tune_rl.nn.compiled.random import new_rng
from tune_rl.nn.frame_stack import FrameStack
from tune_rl.nn.network import GROUPS, Network, Networks, Weights
from tune_rl.nn.observations import Space
from tune_rl.packing import compressed
from tune_rl.policies.averaging import WeightAverage
from tune_rl.policies.filters import ObservationFilter, RewardFilter, StackFilter
from tune_rl.policies.policy import Policy, group_of
from tune_rl.policies.weights import PolicyWeights
from tune_rl.schedules import schedule_value

if TYPE_CHECKING:
    from torch import Tensor

    from tune_rl.nn.torch.model import Model

_FILTER_MOMENTS = "filters/observation"  # among the averaged arrays


class LearningPolicy(Policy):
    """A family names its networks in `_architectures`, and runs them with its `_learner`."""

    stat_names: ClassVar[tuple[str, ...]]
    architecture_keys: ClassVar[tuple[str, ...]] = (
        *("model", "observation_filter", "reward_filter"),
        *("frame_stack", "stack_actions"),
    )

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        config: AlgorithmConfig,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(observation_space, action_space, config, seed, device)
        if config.frame_stack > 1 or config.stack_actions:
            actions = self.actions if config.stack_actions else None
            self.stack = FrameStack(self.encoder, config.frame_stack, actions)
        if config.observation_filter == "MeanStdFilter":
            if self.encoder.dtype != np.float32:
                raise ConfigError("observation_filter: uint8 observations need NoFilter.")
            self.observation_filter = (
                StackFilter(self.stack) if self.stack else ObservationFilter(self.encoder.size)
            )
        if config.reward_filter == "MeanStdFilter":
            self.reward_filter = RewardFilter()
        self.rng = new_rng(seed, 0)  # for learning
        self._stat_sums: defaultdict[str, float] = defaultdict(float)
        # By the names that updates report together, since not every update reports them all.
        self._stat_counts: defaultdict[tuple[str, ...], int] = defaultdict(int)
        self._seed = seed
        self._build()

    def _build(self, reading: ImageReading | None = None) -> None:
        """Make new networks. `reading` is for weights that read images in another way."""
        config, architectures, self._reading = self.config, self._architectures(), reading
        if reading:
            architectures = {name: reading.applied_to(each) for name, each in architectures.items()}
        obstacle = next(filter(None, map(self._why_not_compiled, architectures.values())), None)
        if obstacle and config.backend == "compiled":
            raise ConfigError(f"backend: 'compiled' cannot run this, because {obstacle}.")
        self.why_torch = "backend is torch" if config.backend == "torch" else obstacle
        self.backend = "torch" if self.why_torch else "compiled"
        self.networks = Networks(
            (name, self._build_network(architecture, self._seed + index))
            for index, (name, architecture) in enumerate(architectures.items())
        )
        self.network = next(iter(self.networks.values()))
        self.state_size = self.network.architecture.state_size
        self.learner = self._learner()
        self.average = WeightAverage()
        # The attributes that `acting_weights` swaps in, and the average that they hold.
        self._greedy_parts: tuple[Networks, Network, Any, ObservationFilter | None] | None = None
        self._greedy_average: WeightAverage | None = None
        self._shared_models: dict[tuple[Network, bool], Model] = {}
        if self.observation_filter and not self.encoder.is_box:
            parts = [image.part for image in self.network.architecture.images]
            self.observation_filter.pixels = tuple(part.columns for part in parts if part.is_pixels)
        self.set_timestep(self.timestep)

    def fitted_to(self, weights: Weights) -> Self:
        """This policy; or if `weights` are of one that read its images in another way, that."""
        if not (reading := ImageReading.of(weights, self.network.architecture)):
            return self
        other = copy.copy(self)
        other.observation_filter = copy.copy(self.observation_filter)
        other._build(reading)
        return other

    def _architectures(self) -> dict[str, Architecture]:
        """The networks by name, starting with the one that acts."""
        raise NotImplementedError

    def _learner(self) -> Any:
        """The family's arithmetic on `networks`, for this `backend`."""
        raise NotImplementedError

    def _why_not_compiled(self, architecture: Architecture) -> str | None:
        if not self.is_built_in:
            return f"{type(self).__name__} is a subclass, whose loss only torch can run"
        if self.config.num_gpus or self.config.num_learner_actors:
            return "it runs on one CPU learner"
        if self.config.profile_dir:
            return "profile_dir asks for a torch trace"
        if self.config.backend == "auto" and is_slower_compiled(architecture):
            return "torch is faster on images of this size"
        return why_not_compiled(architecture)

    def _build_network(self, architecture: Architecture, seed: int) -> Network:
        if self.backend == "compiled":
            return CompiledNetwork(architecture, seed)
        from tune_rl.nn.torch.network import TorchNetwork

        return TorchNetwork(architecture, seed, self.device)

    @property
    def is_averaging(self) -> bool:
        return bool(self.config.weight_averaging and self.average.arrays)

    def arrays_to_average(self) -> Weights:
        """The filter's moments are among them: weights fit the scaling that they learnt on."""
        arrays = Networks(acting=self.network).read("weights")
        if self.observation_filter:
            arrays[_FILTER_MOMENTS] = self.observation_filter.moments
        return arrays

    def _update_average(self) -> None:
        share, updates = self.config.weight_averaging, self.num_updates
        if not share:
            self.average = WeightAverage(updates=updates)
        elif self.average.is_due(updates, share):
            self.average = self.average.with_sample(self.arrays_to_average(), updates, share)

    @contextlib.contextmanager
    def acting_weights(self, explore: bool = False) -> Iterator[None]:
        """Unless it explores, `model`, `learner` and `observation_filter` become the average's.

        So a subclass's own `compute_actions` uses the average too. Do not learn inside it.
        """
        if explore or not self.is_averaging:
            yield
            return
        live = self.networks, self.network, self.learner, self.observation_filter
        try:
            self._swap_in_average()
            yield
        finally:
            self.networks, self.network, self.learner, self.observation_filter = live

    def _swap_in_average(self) -> None:
        if self._greedy_parts:
            self.networks, self.network, self.learner, self.observation_filter = self._greedy_parts
        else:
            self.network = self._build_network(self.network.architecture, self._seed)
            self.networks = Networks(self.networks | {next(iter(self.networks)): self.network})
            self.learner = self._learner()
            self.observation_filter = copy.copy(self.observation_filter)
            self._greedy_parts = self.networks, self.network, self.learner, self.observation_filter
        if self._greedy_average is not self.average:
            arrays = dict(self.average.arrays)
            moments = arrays.pop(_FILTER_MOMENTS, None)
            if self.observation_filter:
                self.observation_filter.moments = np.array(moments)
            Networks(acting=self.network).write("weights", arrays)
            self._greedy_average = self.average

    @property
    def model(self) -> "Model":
        """The acting network as a torch module. On either back end, it shares the weights."""
        return self._torch_model(self.network)

    def _torch_model(self, network: Network, target: bool = False) -> "Model":
        from tune_rl.nn.torch.model import model_on
        from tune_rl.nn.torch.network import TorchNetwork

        if isinstance(network, TorchNetwork):
            return network.target_model if target else network.model
        if (network, target) not in self._shared_models:
            arrays = network.views("target" if target else "weights")
            self._shared_models[network, target] = model_on(network.architecture, arrays)
        return self._shared_models[network, target]

    def greedy_scores(self, outputs: "Tensor", values: "Tensor | None") -> "Tensor":
        """For export, from what `model` gives: each discrete option's score, then the numbers."""
        return outputs[:, : self.actions.outputs]

    def loss(self, batch: dict[str, "Tensor"]) -> tuple["Tensor", dict[str, "Tensor"]]:
        """The number to minimise, and statistics to report. Override it for a new algorithm."""
        raise NotImplementedError

    def postprocess(self, batch: Batch) -> Batch | None:
        """On the worker: freshly sampled rows, with what learning needs; or nothing yet."""
        return batch

    def packed(self, rows: Batch) -> Batch:
        """Postprocessed rows as they are sent and stored. See `packing`."""
        return compressed(rows) if self.config.compress_observations else rows

    def filtered(self, rows: Batch, columns: Iterable[str]) -> Batch:
        """`rows`, with those columns scaled by the filters as they now are."""
        return rows | {name: self._filter_of(name)(rows[name]) for name in columns}

    def unfiltered(self, rows: Batch, columns: Iterable[str]) -> Batch:
        return rows | {name: self._filter_of(name).undone(rows[name]) for name in columns}

    def _filter_of(self, column: str) -> ObservationFilter | RewardFilter:
        found = self.reward_filter if column == "rewards" else self.observation_filter
        assert found
        return found

    def forget_unfinished_episodes(self) -> None:
        if self.reward_filter:
            self.reward_filter.carried.clear()

    def learn_on_batch(self, batch: Batch) -> Stats:
        """Train on postprocessed rows, and return this call's statistics."""
        raise NotImplementedError

    def td_errors(self, batch: Batch) -> Floats:
        """On a worker: the errors of postprocessed rows, which give their first priorities."""
        raise NotImplementedError

    def priorities(self, td_errors: Floats) -> Floats:
        raise NotImplementedError

    def update_targets(self, tau: float = 1.0) -> None:
        for network in self.networks.values():
            if network.architecture.has_target:
                network.update_target(tau)

    @property
    def num_updates(self) -> int:
        return max(network.steps for network in self.networks.values())

    def checked(self, batch: dict[str, Any]) -> Batch:
        """A batch from user code, in the dtypes and shapes that kernels rely on."""
        columns = {name: np.asarray(column) for name, column in batch.items()}
        rows = len(columns.get("obs", ()))
        for name, (shape, dtype) in self._column_types().items():
            if name not in columns:
                raise ValueError(f"The batch has no {name!r} column, only {list(columns)}.")
            if not rows or columns[name].shape != (rows, *shape):
                expected = (rows or "1 or more", *shape)
                raise ValueError(f"{name!r} has shape {columns[name].shape}, not {expected}.")
            columns[name] = np.require(columns[name], dtype, ("C", "W"))
        actions, choices = columns["actions"], self.actions.outputs
        if actions.dtype == np.int64 and not 0 <= actions.min() <= actions.max() < choices:
            raise ValueError(f"'actions' must count from 0 and lie below {choices}.")
        return columns

    def _column_types(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        raise NotImplementedError

    def record_stats(self, stats: Stats) -> Stats:
        """After an update: add it to the means and the weights' average, unless it diverged."""
        if not math.isfinite(stats["total_loss"] + stats["grad_gnorm"]):
            raise DivergenceError(
                f"Training diverged at step {self.timestep}, by update {self.num_updates}: the "
                f"loss is {stats['total_loss']} and its gradient's norm {stats['grad_gnorm']}, at "
                f"learning rate {self.cur_lr:g}."
            )
        sums = self._stat_sums
        for name, value in stats.items():
            if name != "td_error":
                sums[name] += value
        self._stat_counts[tuple(stats)] += 1
        self._update_average()
        return stats

    def take_stats(self) -> dict[str, float]:
        """Means since the last call (NaN with no update), and the values now applied."""
        means = {
            name: total / sum(count for names, count in self._stat_counts.items() if name in names)
            for name, total in self._stat_sums.items()
        }
        self._stat_sums.clear()
        self._stat_counts.clear()
        return {**dict.fromkeys(self.stat_names, math.nan), **means, **self.applied_values()}

    def applied_values(self) -> dict[str, float]:
        return {"cur_lr": self.cur_lr}

    @property
    def cur_lr(self) -> float:
        return float(self.network.adam[0])

    @property
    def is_warming_up(self) -> bool:
        return self.timestep < self.config.warmup_timesteps

    def _warmup_scale(self) -> float:
        """Of the acting network's rate. It rises slowly, as Adam's first steps are its largest."""
        steps = self.config.warmup_timesteps
        return min(max(self.timestep / steps - 1, 0.0), 1.0) if steps else 1.0

    def set_timestep(self, timestep: int) -> None:
        self.timestep, config = timestep, self.config
        for network in self.networks.values():
            adam = network.adam
            adam[0] = schedule_value(config.lr_schedule, config.lr, timestep)
            adam[1] = config.adam_epsilon
            adam[2] = config.grad_clip or math.inf
        if config.warmup_timesteps:
            self.network.adam[0] *= self._warmup_scale()

    def get_weights(self) -> Weights:
        return PolicyWeights(self)

    def set_weights(self, weights: Weights) -> None:
        if (fitted := self.fitted_to(weights)) is not self:
            fitted.networks.write("weights", weights)  # a misfit raises before this policy changes
            self._build(fitted._reading)
        self.networks.write("weights", weights)
        self.average = WeightAverage(updates=self.num_updates)
        if isinstance(weights, PolicyWeights):
            self.encoder.origin = weights.origin
            for name in self.filters.keys() & weights.summaries.keys():
                self.filters[name].replace_summary(weights.summaries[name])
            given = weights.average
            if given and (_FILTER_MOMENTS in given.arrays) == bool(self.observation_filter):
                self.average = WeightAverage(given.arrays, self.num_updates, given.mass)

    def start_from(self, state: Weights) -> None:
        """Takes a saved policy's filters and greedy weights. Adam and all else stay new."""
        Policy.set_state(self, {name: state[name] for name in state if name != "bandit"})
        if average := group_of(state, "average"):
            acting = {name: average[name] for name in average if name != _FILTER_MOMENTS}
            Networks(acting=self.network).write("weights", acting)
            self.average = WeightAverage(average)  # until the first update
        self.update_targets(1.0)

    def get_state(self) -> Weights:
        state = super().get_state()
        for group in GROUPS[1:]:
            state |= {f"{group}/{name}": array for name, array in self.networks.read(group).items()}
        steps = np.array([network.steps for network in self.networks.values()])
        if self.is_averaging:
            state |= self.average.get_state()
        return state | {"adam_steps": steps, "stream": self.rng.copy()}

    def set_state(self, state: Weights) -> None:
        super().set_state(state)
        for group in GROUPS[1:]:
            self.networks.write(group, group_of(state, group))
        for network, steps in zip(self.networks.values(), state["adam_steps"], strict=True):
            network.steps = int(steps)
        self.rng[:] = state["stream"]
        updates, mass = state.get("average_progress", (self.num_updates, 0))
        self.average = WeightAverage(group_of(state, "average"), int(updates), float(mass))
