"""Users' models, by name."""

from tune_rl.errors import ConfigError, did_you_mean

REGISTERED_MODELS: dict[str, type] = {}


class ModelCatalog:
    @staticmethod
    def register_custom_model(name: str, model_class: type) -> None:
        """Let `model.custom_model` name a `torch.nn.Module` class.

        It is built as `model_class(observation_space, action_space, num_outputs,
        **custom_model_config)` and maps a batch of observations to `[batch, num_outputs]`
        features. The algorithm puts its own heads on top, so one model serves all of them.
        """
        if not isinstance(name, str) or not isinstance(model_class, type):
            raise ConfigError(
                f"register_custom_model takes a name and a class, got {name!r} and {model_class!r}."
            )
        REGISTERED_MODELS[name] = model_class


def find_model(model: str | type) -> type:
    if isinstance(model, type):
        return model
    if model not in REGISTERED_MODELS:
        raise ConfigError(
            f"model.custom_model: {model!r} is not registered. Call "
            "ModelCatalog.register_custom_model first (on the command line: --import FILE)."
            + did_you_mean(model, REGISTERED_MODELS)
        )
    return REGISTERED_MODELS[model]
