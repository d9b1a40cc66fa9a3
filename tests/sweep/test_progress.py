import nbclient
import nbformat
import pytest


@pytest.mark.slow
def test_in_jupyter_progress_is_one_updating_display(tmp_path):
    code = (
        "from tests.sweep.small import small_sweep\n"
        "from tune_rl import run_sweep\n"
        "summary = run_sweep(small_sweep(name='<b>mine</b>'))"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.execute(notebook, cwd=str(tmp_path))
    (output,) = (each for each in notebook.cells[0].outputs if each.output_type != "stream")
    assert "3 of 3 trials done" in output.data["text/plain"]
    assert "&lt;b&gt;mine" in output.data["text/html"]
    assert len(list(tmp_path.glob("runs/*/summary.json"))) == 1
