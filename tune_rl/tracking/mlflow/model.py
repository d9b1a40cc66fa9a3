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
from mlflow.types.schema import AnyType, ColSpec, Schema, TensorSpec

import tune_rl
from tune_rl.checkpoint.folders import read_manifest
from tune_rl.checkpoint.spaces import space_from_json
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
    "cloudpickle", "filelock", "gymnasium", "lz4", "mlflow", "numba", "numpy", "psutil",
    "pydantic", "safetensors", "scipy", "threadpoolctl", "torch",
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
            # MLflow would enforce it, and then refuse lists and float64. Only Databricks needs it.
            signature = signature_for(checkpoint) if store.uri.startswith("databricks") else None
            saved = models.Model(run_id=run_id, model_id=model.model_id, signature=signature)
            _save_model(Path(temporary), checkpoint, saved)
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


def signature_for(checkpoint: Path) -> models.ModelSignature:
    """A batch of observations to one of actions. A Dict or Tuple, or several policies, take any."""
    policies = list(read_manifest(checkpoint)["policies"].values())

    def schema(side: str) -> Schema:
        space = space_from_json(policies[0][side])
        if len(policies) > 1 or space.shape is None or space.dtype is None:
            return Schema([ColSpec(AnyType())])
        return Schema([TensorSpec(space.dtype, (-1, *space.shape))])

    return models.ModelSignature(schema("observation_space"), schema("action_space"))


def _outputs(store: Store, run_id: str) -> list[LoggedModelOutput]:
    outputs = store.client.get_run(run_id).outputs
    return list(outputs.model_outputs) if outputs else []


def _save_model(folder: Path, checkpoint: Path, model: models.Model) -> None:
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

    pyfunc.add_to_model(model, _LOADER.stem, "data", "code", "conda.yaml", "python_env.yaml")
    model.save(str(folder / "MLmodel"))


def _public_version(package: str) -> str:
    """Without a suffix such as torch's "+cpu", which the package index does not have."""
    return metadata.version(package).partition("+")[0]
