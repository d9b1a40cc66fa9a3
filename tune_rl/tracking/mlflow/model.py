"""Logs a policy as an MLflow model: safetensors files and a zip of source code, with no pickle."""

import platform
import shutil
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

import yaml
from mlflow import models, pyfunc
from mlflow.entities import LoggedModelOutput

import tune_rl
from tune_rl.tracking.keys import digest
from tune_rl.tracking.mlflow.store import Store
from tune_rl.tracking.mlflow.tune_rl_policy import ARCHIVE

MODEL_NAME = "model"

_LOADER = Path(__file__).with_name("tune_rl_policy.py")
_WEIGHTS_TAG = "tune_rl.checkpoint"
# Acting needs none of these. The rest of tune_rl travels with the model, as it was when it saved.
_LEFT_OUT = {
    "_ray", "analysis", "cli", "export", "optimizers", "records", "search", "sweep", "tracking",
    "training", "workers",
}  # fmt: skip
# What `load_policy` imports.
_REQUIREMENTS = (
    "gymnasium", "lz4", "mlflow", "numba", "numpy", "psutil", "pydantic", "safetensors", "scipy",
    "threadpoolctl", "torch",
)  # fmt: skip


def log_policy(store: Store, experiment: str, run_id: str, checkpoint: Path) -> None:
    """Logs the checkpoint as a model of the run, unless it is one already."""
    weights = digest((checkpoint / "manifest.json").read_text())  # which holds the files' hashes
    logged = store.client.search_logged_models([experiment], f"source_run_id = '{run_id}'")
    model = next((model for model in logged if model.tags.get(_WEIGHTS_TAG) == weights), None)
    if model is None:
        model = store.client.create_logged_model(
            experiment, MODEL_NAME, run_id, {_WEIGHTS_TAG: weights}
        )
    if model.status != "READY":
        with tempfile.TemporaryDirectory(prefix="tune-rl-") as temporary:
            _save_model(Path(temporary), checkpoint, run_id, model.model_id)
            store.upload(store.client.log_model_artifact, model.model_id, Path(temporary))
        # `runs:/RUN/model` resolves to the output with the highest step, so that is the newest.
        outputs = _outputs(store, run_id)
        if all(output.model_id != model.model_id for output in outputs):
            store.client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=len(outputs))])
        store.client.finalize_logged_model(model.model_id, "READY")


def newest_model(store: Store, run_id: str) -> str:
    """The URI of the run's model, or "" if it has none."""
    newest = max(_outputs(store, run_id), key=lambda output: output.step, default=None)
    return f"models:/{newest.model_id}" if newest else ""


def _outputs(store: Store, run_id: str) -> list[LoggedModelOutput]:
    outputs = store.client.get_run(run_id).outputs
    return list(outputs.model_outputs) if outputs else []


def _save_model(folder: Path, checkpoint: Path, run_id: str, model_id: str) -> None:
    """Not `pyfunc.save_model`, which spends a second listing all installed files."""
    shutil.copytree(checkpoint, folder / "data")
    (folder / "code").mkdir()
    shutil.copy(_LOADER, folder / "code")
    package = Path(tune_rl.__file__).parent
    with zipfile.ZipFile(
        folder / "code" / ARCHIVE, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
    ) as archive:
        for path in sorted(package.rglob("*.py")):
            if path.relative_to(package).parts[0] not in _LEFT_OUT:
                archive.write(path, path.relative_to(package.parent))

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
