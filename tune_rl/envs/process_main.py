"""The process of one environment. It answers the requests of `processes` until they end."""

import contextlib
import pickle
import traceback
from collections.abc import Callable
from typing import Any

import cloudpickle

from tune_rl.child_process import connect_to_parent
from tune_rl.envs.atari import is_atari
from tune_rl.envs.forks import seed_process
from tune_rl.envs.in_place import updated
from tune_rl.envs.making import close_envs
from tune_rl.envs.module_settings import Settings, apply_settings, differ, noting_state
from tune_rl.envs.multi_agent import MultiAgentEnv
from tune_rl.envs.processes import Built, as_plain, from_plain
from tune_rl.envs.users_code import users_modules
from tune_rl.envs.wrappers import is_stock, layers_of, time_limit

_SPACES = ("observation_space", "action_space")
_BY_AGENT = ("possible_agents", "observation_spaces", "action_spaces")


class Served:
    env: Any = None

    def build(self, builder: Callable[[], Any], settings: Settings, seed: int) -> Built:
        if differ(settings):
            # Some may be the state of a simulator that the script has run, such as "connected".
            with contextlib.suppress(Exception), contextlib.ExitStack() as closing, noting_state():
                unset = builder()[0]
                closing.callback(close_envs, [unset])
                unset.reset(seed=0)
        seed_process(seed)
        later = apply_settings(settings)
        env, knows_its_place = builder()
        self.env = env
        apply_settings(later)  # to the modules that building it has imported
        is_multi_agent = isinstance(env, MultiAgentEnv)
        names = _SPACES + _BY_AGENT if is_multi_agent else _SPACES
        attributes = {name: getattr(env, name) for name in names}
        modules = [name for name, _ in users_modules()]
        facts = time_limit(env), is_atari(env), is_stock(env), knows_its_place
        return Built(is_multi_agent, attributes, *facts, modules)

    def configure(self, settings: Settings) -> None:
        apply_settings(settings)

    def reset(self, seed: int | None, options: Any) -> Any:
        if seed is not None:
            seed_process(seed)
        return self.env.reset(seed=seed, **({} if options is None else {"options": options}))

    def step(self, action: Any) -> Any:
        return as_plain(self.env.step(from_plain(action)))

    def get(self, name: str) -> tuple[bool, Any]:
        """Whether it is a method, and if not, its value."""
        value = self._attribute(name)
        return (True, None) if callable(value) else (False, value)

    def set(self, name: str, value: Any) -> None:
        setattr(self._owner(name), name, value)

    def update(self, name: str, old: Any, new: Any) -> None:
        """Makes the changes that turned a copy of the attribute from `old` into `new`."""
        if (value := updated(own := self._attribute(name), old, new)) is not own:
            self.set(name, value)

    def call(self, name: str, arguments: Any, keywords: Any) -> Any:
        return self._attribute(name)(*arguments, **keywords)

    def _attribute(self, name: str) -> Any:
        return getattr(self._owner(name), name)

    def _owner(self, name: str) -> Any:
        layers = layers_of(self.env)
        layers.append(getattr(layers[-1], "unwrapped", layers[-1]))  # PettingZoo's
        return next((each for each in layers if hasattr(each, name)), layers[-1])


def _failure(error: Exception) -> bytes:
    """With its traceback, and as text if it could not be rebuilt on the other side."""
    text = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the environment's process:\n{text}")
    return bytes(cloudpickle.dumps((True, error)))


def serve() -> None:
    trainer, served = connect_to_parent(), Served()
    try:
        while True:
            request = trainer.recv_bytes()
            try:
                name, *arguments = pickle.loads(request)
                answer = cloudpickle.dumps((False, getattr(served, name)(*arguments)))
            except Exception as error:
                answer = _failure(error)
            trainer.send_bytes(answer)
    finally:
        if served.env is not None:
            served.env.close()


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        serve()
