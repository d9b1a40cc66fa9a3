"""Logs a policy as an MLflow model: safetensors files and source code, with no pickle."""

import platform
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import yaml
from mlflow import MlflowClient, models, pyfunc
from mlflow.entities import LoggedModelOutput

import tune_rl
from tune_rl.tracking.keys import digest

MODEL_NAME = "model"

_LOADER = Path(__file__).with_name("tune_rl_policy.py")
_WEIGHTS_TAG = "tune_rl.checkpoint"
# What `load_policy` imports. tune_rl itself travels with the model, at the version that saved it.
_REQUIREMENTS = (
    "gymnasium", "lz4", "mlflow", "numba", "numpy", "psutil", "pydantic", "safetensors", "scipy",
    "threadpoolctl", "torch",
)  # fmt: skip


def log_policy(client: MlflowClient, experiment: str, run_id: str, checkpoint: Path) -> str:
    """Logs the checkpoint as a model of the run, unless it is one already. Returns its URI."""
    weights = digest((checkpoint / "manifest.json").read_text())  # which holds the files' hashes
    logged = client.search_logged_models([experiment], f"source_run_id = '{run_id}'")
    model = next((model for model in logged if model.tags.get(_WEIGHTS_TAG) == weights), None)
    if model is None:
        model = client.create_logged_model(experiment, MODEL_NAME, run_id, {_WEIGHTS_TAG: weights})
    if model.status != "READY":
        with tempfile.TemporaryDirectory(prefix="tune-rl-") as temporary:
            _save_model(Path(temporary), checkpoint, run_id, model.model_id)
            client.log_model_artifacts(model.model_id, temporary)
        # `runs:/RUN/model` resolves to the output with the highest step, so that is the newest.
        run = client.get_run(run_id)
        outputs = run.outputs.model_outputs if run.outputs else []
        if all(output.model_id != model.model_id for output in outputs):
            client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=len(outputs))])
        client.finalize_logged_model(model.model_id, "READY")
    return f"models:/{model.model_id}"


def _save_model(folder: Path, checkpoint: Path, run_id: str, model_id: str) -> None:
    """Not `pyfunc.save_model`, which spends a second listing all installed files."""
    shutil.copytree(checkpoint, folder / "data")
    compiled = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(tune_rl.__file__).parent, folder / "code" / "tune_rl", ignore=compiled)
    shutil.copy(_LOADER, folder / "code")

    python = platform.python_version()
    requirements = [f"{name}=={_public_version(name)}" for name in _REQUIREMENTS]
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n")
    virtualenv = {
        "python": python,
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    conda = {
        "name": "mlflow-env",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    (folder / "python_env.yaml").write_text(yaml.safe_dump(virtualenv))
    (folder / "conda.yaml").write_text(yaml.safe_dump(conda))

    model = models.Model(run_id=run_id, model_id=model_id)
    pyfunc.add_to_model(model, _LOADER.stem, "data", "code", "conda.yaml", "python_env.yaml")
    model.save(str(folder / "MLmodel"))


def _public_version(package: str) -> str:
    """Without a suffix such as torch's "+cpu", which the package index does not have."""
    return metadata.version(package).partition("+")[0]
