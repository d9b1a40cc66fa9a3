"""Users' models, by name."""

from tune_rl.errors import ConfigError, did_you_mean

REGISTERED_MODELS: dict[str, type] = {}


class ModelCatalog:
    """Users' models, by name."""

    @staticmethod
    def register_custom_model(name: str, model_class: type) -> None:
        """Gives a `torch.nn.Module` class a name that `model.custom_model` can use.

        Args:
            name: The name.
            model_class: It is built as `model_class(observation_space, action_space, num_outputs,
                **custom_model_config)`. It maps a batch of observations to `[batch, num_outputs]`
                features.

        Raises:
            ConfigError: `model_class` is not a class.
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
