"""The general way to step environments: any agents, acting at any steps, each with its own rows."""

import contextlib
import itertools
import math
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tune_rl.arrays import Array, Floats
from tune_rl.batch import Batch, take
from tune_rl.config.base import AlgorithmConfig
from tune_rl.envs.atari import LIFE_LOST
from tune_rl.envs.batched import success_in
from tune_rl.envs.checks import as_reward, explain_bad_step
from tune_rl.envs.info_totals import InfoTotals
from tune_rl.envs.masks import masked
from tune_rl.envs.multi_agent import ALL, SOLE_AGENT, ByAgent, Env, MultiAgentEnv, as_multi_agent
from tune_rl.envs.processes import InProcess
from tune_rl.envs.watchdog import CALL, calling_env
from tune_rl.errors import ConfigError, ConfigWarning, DivergenceError
from tune_rl.nn.compiled.acting import first_non_finite
from tune_rl.nn.compiled.random import Rng
from tune_rl.policies.policy import Acting, Policy
from tune_rl.sampling.collector import Collected, Collector, next_seed, non_finite
from tune_rl.sampling.episodes import Episode, FinishedEpisode, callbacks_class, mean
from tune_rl.sampling.mapping import PolicyMapping

_COLUMNS = {
    "obs": None,
    "actions": None,
    "rewards": np.float32,
    "new_obs": None,
    "terminateds": bool,
    "truncateds": bool,
    "streams": np.int64,
    "state_in": np.float32,
}
# How much of one environment a fragment holds while it waits for an episode to end.
_MAX_ROWS, _MAX_BYTES = 100_000, 10**9


@dataclass
class _Agent:
    policy_id: str
    stream: int
    state: Floats  # empty without an LSTM
    state_in: Floats  # the state that chose `action`
    noise: Array
    raw: Any = None  # its latest observation, encoded and stacked
    seen: Any = None  # the same, filtered
    obs: Any = None  # the same, as rows hold it
    action: Any = None  # set while the agent waits to see what comes of it
    reward: float = 0.0  # since that action
    total_reward: float = 0.0


@dataclass
class _Game:
    """One environment, and its episode if one is in progress."""

    place: int
    given_env: Env
    env: MultiAgentEnv
    episode: Episode | None = None
    agents: dict[Any, _Agent] = field(default_factory=dict)
    to_act: list[Any] = field(default_factory=list)


class AgentCollector(Collector):
    def __init__(
        self,
        envs: list[Env],
        policies: Mapping[str, Policy],
        config: AlgorithmConfig,
        horizon: int | None,
        first_env: int,
        recorded: Collection[str],
    ) -> None:
        """Rows are kept for the `recorded` policies."""
        self._games = [_Game(first_env + i, env, as_multi_agent(env)) for i, env in enumerate(envs)]
        self._policies, self._recorded = policies, recorded
        self._whole_episodes = config.batch_mode == "complete_episodes"
        self._count_agent_steps = config.multiagent.count_steps_by == "agent_steps"
        self._horizon = horizon or math.inf
        self._mapping = PolicyMapping(config.multiagent)
        layouts = [policy.row_layout for policy in policies.values()]
        row_bytes = max(math.prod(each.shape) * each.dtype.itemsize for each in layouts)
        self._longest_wait = horizon or min(_MAX_ROWS, _MAX_BYTES // row_bytes)
        self._callbacks = callbacks_class(config)()
        self._totals = InfoTotals(config.info_keys) if config.info_keys else None
        self._new_streams = itertools.count()
        self._training = False
        self._seeded = False
        self._rows: defaultdict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._finished: list[FinishedEpisode] = []

    def collect(self, length: int, rng: Rng) -> Collected:
        self._training = True
        if not self._seeded:
            for game in self._games:
                self._start(game, next_seed(rng))
            self._seeded = True
        counted = {game.place: 0 for game in self._games}
        env_steps = agent_steps = 0
        games = self._games
        for _ in range(length + self._longest_wait):
            for game in games:
                if game.episode is None:
                    self._start(game, None)
                counted[game.place] += len(game.to_act) if self._count_agent_steps else 1
                agent_steps += len(game.to_act)
            env_steps += len(games)
            self._step(games, Acting(True, rng))
            games = [
                game
                for game in games
                if counted[game.place] < length or (self._whole_episodes and game.episode)
            ]
            if not games:
                break
        else:
            message = (
                f"batch_mode: an episode has not ended in {self._longest_wait:,} steps, so it is "
                "learnt from in parts. Set horizon, or use truncate_episodes."
            )
            warnings.warn(message, ConfigWarning, stacklevel=2)
        batches = {policy_id: _as_batch(rows) for policy_id, rows in self._rows.items()}
        self._rows.clear()
        episodes, self._finished = self._finished, []
        return Collected(batches, env_steps, agent_steps, episodes)

    def play(self, seeds: list[int], acting: Acting) -> list[FinishedEpisode]:
        games = self._games[: len(seeds)]
        with contextlib.ExitStack() as stack:
            for policy in self._policies.values():
                stack.enter_context(policy.acting_weights(acting.explore))
            for game, seed in zip(games, seeds, strict=True):
                self._start(game, seed)
            while games := [game for game in games if game.episode]:
                self._step(games, acting)
        episodes, self._finished = self._finished, []
        return episodes

    def forget_episodes(self) -> None:
        self._seeded = False

    def _start(self, game: _Game, seed: int | None) -> None:
        with calling_env():
            observations, infos = game.env.reset(seed=seed)
        if self._totals:
            self._totals.take(game.place)  # of an episode that was cut off
        game.episode, game.agents = Episode(infos=dict(infos)), {}
        self._callbacks.on_episode_start(episode=game.episode, env=game.given_env)
        game.to_act = list(observations)
        for agent_id, obs in observations.items():
            self._observe(game, agent_id, obs, infos.get(agent_id))

    def _agent(self, game: _Game, agent_id: Any) -> _Agent:
        if agent_id not in game.agents:
            assert game.episode
            policy_id = self._mapping(agent_id, game.episode)
            policy = self._policies[policy_id]
            state, noise = np.zeros(policy.state_size, np.float32), policy.initial_noise(1)[0]
            game.agents[agent_id] = _Agent(policy_id, next(self._new_streams), state, state, noise)
        return game.agents[agent_id]

    def _observe(
        self,
        game: _Game,
        agent_id: Any,
        obs: Any,
        info: Any,
        final: bool = False,
        terminated: bool = False,
    ) -> None:
        agent = self._agent(game, agent_id)
        policy = self._policies[agent.policy_id]
        if policy.encoder.mask_size:
            obs = masked(obs, policy.observation_space, game.given_env, info, terminated)
        encoded = policy.encoder(obs)
        if encoded.dtype == np.float32 and first_non_finite(encoded.ravel()) >= 0:
            raise self._error(game, agent_id, "observation", obs)
        if policy.stack and agent.raw is None:
            encoded = policy.stack.first(encoded[None])[0]
        elif policy.stack:
            action = None if agent.action is None else np.array([agent.action])
            encoded = policy.stack.later(agent.raw[None], encoded[None], action)[0]
        agent.raw = agent.seen = agent.obs = encoded
        if policy.observation_filter:
            agent.seen = policy.observation_filter(encoded[None], self._training and not final)[0]
            agent.obs = encoded if "obs" in policy.raw_columns else agent.seen

    def _error(self, game: _Game, agent_id: Any, what: str, value: Any) -> DivergenceError:
        assert game.episode
        where = f"for agent {agent_id!r} at step {game.episode.length} of an episode"
        return non_finite(what, value, game.place, where)

    def _step(self, games: list[_Game], acting: Acting) -> None:
        """Every policy acts once for all its agents; then every game takes a step."""
        by_policy = defaultdict(list)
        for game in games:
            for agent_id in game.to_act:
                agent = game.agents[agent_id]
                by_policy[agent.policy_id].append((game.place, agent_id, agent))
        actions: dict[int, ByAgent] = {game.place: {} for game in games}
        for policy_id, entries in by_policy.items():
            policy = self._policies[policy_id]
            places, _, agents = zip(*entries, strict=True)
            noise = np.array([agent.noise for agent in agents])
            chosen, states = policy.compute_actions(
                np.array([agent.seen for agent in agents]),
                np.array([agent.state for agent in agents]) if policy.state_size else None,
                acting._replace(envs=np.array(places) if self._training else None, noise=noise),
            )
            for_env = policy.actions.for_env(chosen)
            for row, (place, agent_id, agent) in enumerate(entries):
                actions[place][agent_id] = for_env[row]
                agent.action, agent.reward, agent.noise = chosen[row], 0.0, noise[row]
                if states is not None:
                    agent.state_in, agent.state = agent.state, states[row]
        for game in games:
            if isinstance(game.given_env, InProcess):
                own = actions[game.place]
                game.given_env.begin_step(own if game.env is game.given_env else own[SOLE_AGENT])
        for game in games:
            self._advance(game, actions[game.place])

    def _advance(self, game: _Game, actions: ByAgent) -> None:
        try:
            CALL.token = actions
            step = game.env.step(actions)
            CALL.token = None
            observations, rewards, terminateds, truncateds, infos = map(dict, step)
            rewards = dict(zip(rewards, map(as_reward, rewards.values()), strict=True))
        except (TypeError, ValueError) as error:
            explain_bad_step(error)
            raise
        episode = game.episode
        assert episode
        if ALL not in terminateds:
            raise ConfigError(f"env: step() must give terminateds[{ALL!r}], got {terminateds}.")
        episode.length += 1
        episode.infos.update(infos)
        if self._totals:
            for info in infos.values():
                self._totals.add(game.place, info or {})
        for agent_id, reward in rewards.items():
            if not math.isfinite(reward):
                raise self._error(game, agent_id, "reward", reward)
            agent = self._agent(game, agent_id)
            agent.reward += reward
            agent.total_reward += reward
            episode.total_reward += reward

        over = bool(terminateds[ALL] or truncateds.get(ALL) or episode.length >= self._horizon)
        game.to_act = []
        for agent_id in observations:
            self._agent(game, agent_id)
        for agent_id, agent in game.agents.items():
            truncated = truncateds.get(agent_id, False)
            terminated = terminateds.get(agent_id) or (terminateds[ALL] and not truncated)
            done = bool(terminated or truncated or over)
            if agent_id not in observations and not done:
                continue
            acted_on = agent.obs
            if agent_id in observations:  # if not, the one before is the best there is
                obs, info = observations[agent_id], infos.get(agent_id)
                self._observe(game, agent_id, obs, info, done, bool(terminated))
            if agent.action is not None and agent.policy_id in self._recorded:
                terminal = bool(terminated or (infos.get(agent_id) or {}).get(LIFE_LOST))
                row = (acted_on, agent.action, agent.reward, agent.obs)
                flags = (terminal, done and not terminal)
                self._rows[agent.policy_id].append((*row, *flags, agent.stream, agent.state_in))
            agent.action = None
            if not done:
                game.to_act.append(agent_id)

        self._callbacks.on_episode_step(episode=episode, env=game.given_env)
        if over:
            self._callbacks.on_episode_end(episode=episode, env=game.given_env)
            returns = [(agent.policy_id, agent.total_reward) for agent in game.agents.values()]
            metrics = self._totals.take(game.place) if self._totals else {}
            metrics |= {name: float(value) for name, value in episode.custom_metrics.items()}
            told = [each for each in map(success_in, episode.infos.values()) if each is not None]
            outcome = (episode.total_reward, returns, metrics, mean(told) if told else None)
            arms = [
                (agent.policy_id, arm, agent.total_reward)
                for agent in game.agents.values()
                if (arm := self._policies[agent.policy_id].arm_of(agent.noise)) is not None
            ]
            self._finished.append(FinishedEpisode(game.place, episode.length, *outcome, arms))
            game.episode = None


def _as_batch(rows: list[tuple[Any, ...]]) -> Batch:
    columns = zip(_COLUMNS.items(), zip(*rows, strict=True), strict=True)
    batch = {name: np.array(values, dtype) for (name, dtype), values in columns}
    if not batch["state_in"].size:
        del batch["state_in"]
    return take(batch, batch["streams"].argsort(kind="stable"))
