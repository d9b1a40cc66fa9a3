"""Logs a policy as an MLflow model: safetensors files and source code, with no pickle."""

import tempfile
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import tune_rl
from tune_rl.tracking.keys import digest

if TYPE_CHECKING:
    from mlflow import MlflowClient

MODEL_NAME = "model"

_LOADER = Path(__file__).with_name("tune_rl_policy.py")
_WEIGHTS_TAG = "tune_rl.checkpoint"
# What `load_policy` imports. tune_rl itself travels with the model, at the version that saved it.
_REQUIREMENTS = (
    "gymnasium", "lz4", "mlflow", "numba", "numpy", "psutil", "pydantic", "safetensors", "scipy",
    "threadpoolctl", "torch",
)  # fmt: skip


def log_policy(client: "MlflowClient", experiment: str, run_id: str, checkpoint: Path) -> str:
    """Logs the checkpoint as a model of the run, unless it is one already. Returns its URI."""
    import mlflow.pyfunc
    from mlflow.entities import LoggedModelOutput

    weights = digest((checkpoint / "manifest.json").read_text())  # which holds the files' hashes
    logged = client.search_logged_models([experiment], f"source_run_id = '{run_id}'")
    model = next((model for model in logged if model.tags.get(_WEIGHTS_TAG) == weights), None)
    if model is None:
        model = client.create_logged_model(experiment, MODEL_NAME, run_id, {_WEIGHTS_TAG: weights})
    if model.status != "READY":
        with tempfile.TemporaryDirectory(prefix="tune-rl-") as temporary:
            folder = str(Path(temporary, MODEL_NAME))
            mlflow.pyfunc.save_model(
                folder,
                loader_module=_LOADER.stem,
                data_path=str(checkpoint),
                code_paths=[str(_LOADER), str(Path(tune_rl.__file__).parent)],
                pip_requirements=[f"{name}=={_public_version(name)}" for name in _REQUIREMENTS],
                mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model.model_id),
            )
            client.log_model_artifacts(model.model_id, folder)
        # `runs:/RUN/model` resolves to the output with the highest step, so that is the newest.
        run = client.get_run(run_id)
        outputs = run.outputs.model_outputs if run.outputs else []
        if all(output.model_id != model.model_id for output in outputs):
            client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=len(outputs))])
        client.finalize_logged_model(model.model_id, "READY")
    return f"models:/{model.model_id}"


def _public_version(package: str) -> str:
    """Without a suffix such as torch's "+cpu", which the package index does not have."""
    return metadata.version(package).partition("+")[0]
