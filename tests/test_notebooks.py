import nbformat
import pytest
from nbclient import NotebookClient

from tests.projects import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_its_result(path, project):
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, resources={"metadata": {"path": project}}).execute()
    last = [cell for cell in notebook.cells if cell.cell_type == "code"][-1]
    assert any("data" in output for output in last.outputs)
