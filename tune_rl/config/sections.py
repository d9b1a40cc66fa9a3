"""The nested sections of a config."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tune_rl.config.fields import Fraction, Section, Size
from tune_rl.errors import did_you_mean

DEFAULT_POLICY_ID = "default_policy"

Correlation = Annotated[Fraction, Field(lt=1)]


class ModelConfig(Section):
    fcnet_hiddens: list[Size] = Field(default=[64, 64])
    """Widths of the dense layers. The last is also a custom model's `num_outputs`."""
    fcnet_activation: Literal["tanh", "relu", "leaky_relu", "linear", "elu", "swish"] = "tanh"
    """What follows each dense layer."""
    conv_filters: list[tuple[Size, Size | tuple[Size, Size], Size]] | None = None
    """`[channels, kernel, stride]` for each convolution. Default: chosen by the image's size."""
    layer_norm: bool = False
    """Normalise each hidden layer before its activation; a convolution, over its filters."""
    use_lstm: bool = False
    """Put an LSTM after the dense layers (PPO, A2C, IMPALA, PQN)."""
    lstm_cell_size: Size = 64
    """The LSTM's width."""
    max_seq_len: Size = 20
    """Steps that the LSTM's gradient flows back through."""
    vf_share_layers: bool | None = None
    """Policy and value function share one encoder. Default: only for images."""
    custom_model: str | type | None = None
    """A name given to `ModelCatalog.register_custom_model`."""
    custom_model_config: dict[str, Any] = Field(default={})
    """Keyword arguments for the custom model."""


class EvaluationConfig(Section):
    env_config: dict[Any, Any] = Field(default={})
    """Merged over `env_config` for evaluation episodes."""
    training_only: list[str] = Field(default=[])
    """Dotted keys of `env_config` that evaluation leaves to the environment's defaults."""
    explore: bool = False
    """Explore in evaluation as in training, instead of acting greedily."""
    horizon: Size | None = None
    """Step cap of an evaluation episode. Default: `horizon`, or else the time limit, if any."""
    opponent: str | None = "auto"
    """Score each side against `random`, or a policy that is not trained. `auto`: if zero-sum."""
    reuse_env: bool = False
    """Keep your environment from one evaluation to the next, with whatever it remembers."""


class PolicySpec(Section):
    policy: Literal["random"] | type | None = None
    """A `Policy` subclass, `"random"`, or `None` for the algorithm's own."""
    observation_space: Any = None
    """Default: that of the agents mapped to this policy."""
    action_space: Any = None
    """Default: that of the agents mapped to this policy."""
    config: dict[str, Any] = Field(default={})
    """This policy's overrides of the config."""

    @model_validator(mode="before")
    @classmethod
    def _from_tuple(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            if len(given) != 4:
                raise ValueError(
                    "expected (policy class or None, observation space, action space, config)"
                )
            given = dict(zip(cls.model_fields, given, strict=True))
            return {**given, "config": given["config"] or {}}
        return {"policy": given} if given is None or isinstance(given, str | type) else given


class MultiAgentConfig(Section):
    policies: dict[Annotated[str, Field(min_length=1)], PolicySpec] = Field(default={})
    """Policy id to `(class, observation space, action space, overrides)`; or a list of ids."""
    policy_mapping_fn: Callable[..., str] | None = None
    """Takes an agent id and returns its policy id, once an episode."""
    policy_mapping: dict[str, str] = Field(default={})
    """The same as a table. Keys may be patterns such as `player_*`; the first match wins."""
    policies_to_train: list[str] | None = None
    """Default: every policy that can learn."""
    score_policy: str | None = None
    """The policy whose agents' mean return is the `score`. Default: the sum over all agents."""
    count_steps_by: Literal["env_steps", "agent_steps"] = "env_steps"
    """What fragments, batches, schedules and `timesteps_total` count."""

    @field_validator("policies", mode="before")
    @classmethod
    def _from_ids(cls, given: Any) -> Any:
        if isinstance(given, set):
            given = sorted(given)
        return dict.fromkeys(given) if isinstance(given, list | tuple) else given

    @field_validator("policy_mapping", mode="before")
    @classmethod
    def _agent_ids_as_text(cls, given: Any) -> Any:
        return {str(key): given[key] for key in given} if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        known = list(self.specs)
        named = {
            "policy_mapping": list(self.policy_mapping.values()),
            "policies_to_train": self.policies_to_train or [],
            "score_policy": [self.score_policy] if self.score_policy else [],
        }
        for key, names in named.items():
            for name in names:
                if name not in known:
                    raise ValueError(
                        f"{key} names {name!r}, which is not among the policies {known}."
                        + did_you_mean(name, known)
                    )
        if self.policy_mapping and self.policy_mapping_fn:
            raise ValueError("give policy_mapping or policy_mapping_fn, not both")
        return self

    @property
    def specs(self) -> dict[str, PolicySpec]:
        """`policies`, or the one default policy."""
        return self.policies or {DEFAULT_POLICY_ID: PolicySpec()}
