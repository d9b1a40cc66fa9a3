import copy
import re

import nbformat
import pytest

from notebooks.refresh import NOTEBOOKS, execute

every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

# What each notebook spends, and what the test spends in its place.
BUDGETS = {
    "1_first_steps": {"range(6)": "range(2)", "30_000": "4096", "3e-5, 1e-4, 3e-4, ": ""},
    "2_learning_rate_schedules": {
        "12_288": "2048",
        "6144": "2048",
        "61_440": "10_240",
        "trials=10": "trials=3",
        "seeds=4": "seeds=2",
    },
    "3_apex_epsilons": {"60_000": "6000", "trials=16": "trials=6"},
    "4_your_own_environment": {
        "5120": "1024",
        '"evaluation_duration": 30': '"evaluation_duration": 3',
    },
    "5_mlflow_and_wandb": {"20_480": "4096"},
    "6_automatic_search": {
        "timesteps=30_000": "timesteps=3000, budget=12",
        "timesteps=8000, budget=24": "timesteps=1200, budget=12",
    },
    "7_what_matters": {"8000, trials=12": "2000, trials=3", "=48": "=8", "=80": "=8"},
    "8_a_grid_for_a_paper": {"30_000, 10": "2000, 2"},
}


def shrink(notebook, budgets):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for full, small in budgets.items():
        [cell] = [cell for cell in cells if full in cell.source]
        cell.source = cell.source.replace(full, small)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def plots(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@every_notebook
def test_it_is_saved_with_its_plots_and_without_local_paths(path):
    assert plots(nbformat.read(path, 4)) > 0
    assert not re.findall(r"(?<![\w+/])/+(?:tmp|home|root|Users|var|work)/\S*", path.read_text())


@every_notebook
def test_its_budgets_are_those_that_the_test_replaces(path):
    notebook = nbformat.read(path, 4)
    shrink(notebook, BUDGETS[path.stem])
    assert notebook != nbformat.read(path, 4)


@pytest.mark.slow
@every_notebook
def test_it_runs_with_one_display_for_a_sweep_s_progress(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # so that the kernel shows its plots
    notebook = nbformat.read(path, 4)
    saved_plots = plots(notebook)
    shrink(notebook, BUDGETS[path.stem])
    if path.stem == "4_your_own_environment":  # with every cell run twice
        twice = [copy.deepcopy(cell) for cell in notebook.cells for _ in range(2)]
        notebook.cells, saved_plots = twice, 2 * saved_plots
    execute(notebook, tmp_path)
    assert plots(notebook) == saved_plots
    for cell in notebook.cells:
        if cell.cell_type == "code" and "run_sweep(" in cell.source:
            [progress] = [output for output in cell.outputs if output.output_type == "display_data"]
            shown = progress.data["text/plain"]
            assert re.search(r"(\d+) of \1 trials done|1[012]\.\d of 12 runs spent", shown)
