from pathlib import Path

from notebooks import count, run_notebook

NOTEBOOK = Path(__file__).parents[2] / "examples/loop_to_lenet.ipynb"


def test_the_notebook_shows_its_figures_and_tables_and_reads_its_digit():
    outputs = [output for cell in run_notebook(NOTEBOOK) for output in cell]
    assert count(outputs, "image/png") == NOTEBOOK.read_text(encoding="utf-8").count("cl.plot_") == 8
    assert count(outputs, "text/html") == 4
    assert [output.text for output in outputs if output.get("name") == "stdout"] == ["LeNet reads a 2\n"]
    assert not any("Warning" in output.get("text", "") for output in outputs)
