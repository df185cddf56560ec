"""Real windows, on a virtual display."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys

import pytest

SCRIPT = """
import json, time
import numpy as np
from matplotlib import pyplot
import gradfit
from gradfit.drawing import wait_for_windows
from gradfit_plugins import FitPlot, GradientDescent, LiveWindow

class UntilThreeFrames:
    def __init__(self):
        self.captions, self.pixels = set(), set()

    @gradfit.hookimpl
    def should_stop(self):
        time.sleep(0.005)
        figure = pyplot.gcf()
        self.captions.add(figure.axes[1].texts[0].get_text())
        self.pixels.add(hash(bytes(figure.canvas.buffer_rgba())))
        return gradfit.Stop("seen") if len(self.captions) == 3 else None

class CloseTheWindow:
    @gradfit.hookimpl
    def on_iteration(self, state):
        if state.iteration == 1:
            window = pyplot.gcf().canvas.manager.window
            window.tk.call(window.protocol("WM_DELETE_WINDOW"))

x, seen, watcher = np.arange(9.0), {}, UntilThreeFrames()
gradfit.fit(x, x, plugins=[GradientDescent(1e-5), LiveWindow(interval=0.01), watcher])
seen["different frames"] = len(watcher.pixels)
seen["open after the fit"] = len(pyplot.get_fignums())

result = gradfit.fit(x, x, plugins=[GradientDescent(0.05), LiveWindow(), CloseTheWindow()])
seen["status once closed"] = result.status

result = gradfit.fit(x, x, plugins=[LiveWindow(), FitPlot()], output=gradfit.Output(show=True))
windows = [pyplot.figure(number).canvas.manager.window for number in pyplot.get_fignums()]
seen["shown"] = [window.title() for window in windows if window.winfo_viewable()]
windows[0].after(50, pyplot.close, "all")
wait_for_windows()
seen["open at the end"], seen["notes"] = len(pyplot.get_fignums()), result.notes
print(json.dumps(seen))
"""


@pytest.mark.skipif(
    not (shutil.which("xvfb-run") and importlib.util.find_spec("_tkinter")),
    reason="needs xvfb-run and Tk",
)
def test_windows_follow_the_fit_and_stay_only_when_asked(tmp_path):
    done = subprocess.run(
        ["xvfb-run", "--auto-servernum", sys.executable, "-c", SCRIPT],
        cwd=tmp_path,
        env={**os.environ, "MPLBACKEND": "TkAgg"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout) == {
        "different frames": 3,
        "open after the fit": 0,
        "status once closed": "converged",
        "shown": ["gradfit: live", "gradfit: fit"],
        "open at the end": 0,
        "notes": [],
    }
