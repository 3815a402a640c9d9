import subprocess
import sys
import textwrap

from notebooks import count, run_notebook

START = """
import sys, threading, numpy as np, convlens as cl
def plot(): return cl.plot_maps(np.eye(2), np.ones((1, 1, 2)), channel_axis=-1)
"""
# Each cell, and the figures that it shows.
CELLS = [
    ("plot()", 1),
    ("figure = plot()\nfigure.show()", 1),
    ("for _ in range(2):\n    plot()", 2),
    ("plot().savefig('a.svg')", 0),
]
OTHERS = [
    ("kept = plot()", 1),
    ("figure", 1),
    ("thread = threading.Thread(target=plot)\nthread.start()\nthread.join()", 0),
    ("np.save('a.npy', np.eye(2))\ncl.maps_file('a.npy', 'a.png', '1')", 0),
    ("assert 'matplotlib.pyplot' not in sys.modules", 0),
    ("import matplotlib.pyplot as plt\nplt.figure(figsize=(1, 1)).gca()\nplot()", 2),
    ("%matplotlib inline\nplt.rcParams['text.usetex'] = True", 0),
]


def test_a_figure_shows_once_in_a_notebook_with_or_without_pyplot():
    cells = [(START, 0), *CELLS, *OTHERS, *CELLS, ("assert not plt.get_fignums()", 0)]
    outputs = run_notebook([code for code, _ in cells])
    assert [(code, count(shown, "image/png")) for (code, _), shown in zip(cells, outputs, strict=True)] == cells
    assert not [output for cell in outputs for output in cell if "Error" in output.get("text", "")]


def test_a_script_meets_pyplot_only_in_show(tmp_path):
    backend = """
        from matplotlib.backend_bases import FigureManagerBase
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        class Window(FigureManagerBase):
            def show(self):
                self.canvas._set_device_pixel_ratio(2)
                self.canvas.draw()
                print("window", self.canvas.get_width_height()[0] <= 1280)

        class FigureCanvas(FigureCanvasAgg):
            manager_class = Window
    """
    script = """
        import gc, weakref
        figure = plot()
        figure.savefig("a.png")
        assert not {"matplotlib.pyplot", "tkinter", "IPython"} & set(sys.modules)
        import matplotlib
        matplotlib.use("agg")
        figure.show()
        matplotlib.use("module://window")
        figure.show()
        figure.show()
        figure.savefig("b.png")
        assert not sys.modules["matplotlib.pyplot"].get_fignums()
        reference = weakref.ref(figure)
        del figure
        gc.collect()
        assert reference() is None
    """
    (tmp_path / "window.py").write_text(textwrap.dedent(backend))
    command = [sys.executable, "-c", START + textwrap.dedent(script)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "window True\n" * 2), done.stderr
    assert done.stderr.count("cannot open a window here; write the figure with savefig") == 1
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
