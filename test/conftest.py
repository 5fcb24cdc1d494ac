import os
import tempfile

import cv2
import numpy as np
import pytest
from hypothesis import settings
from skimage.data import stereo_motorcycle

from wdci_ros.ros.transport import get_loopback_environment

# Set before any test starts ROS or fills a cache. Child processes inherit them.
_cache = tempfile.TemporaryDirectory()
os.environ.update(
    get_loopback_environment(), XDG_CACHE_HOME=os.environ.get("WDCI_TEST_CACHE", _cache.name)
)
os.environ.setdefault("WDCI_TEST_CACHE", _cache.name)  # the workers share what they compile
if worker_name := os.environ.get("PYTEST_XDIST_WORKER"):
    # Thread pools that share a core spin against each other, so each worker gets its own cores.
    os.environ["OMP_NUM_THREADS"] = "1"
    cores, stride = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker_name.removeprefix("gw")) % stride :: stride] or cores)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture(scope="session")
def daylight():
    """The motorcycle at half size, with its true disparities."""
    *views, disparity = stereo_motorcycle()
    left, right = (
        cv2.resize(view[:, :740], (370, 250), interpolation=cv2.INTER_AREA) for view in views
    )
    return (
        left,
        right,
        np.where(np.isfinite(disparity), disparity / 2, np.nan)[::2, :740:2].astype(np.float32),
    )


@pytest.fixture(scope="session")
def enhancer():
    from wdci_ros import Enhancer

    return Enhancer(device="cpu")


@pytest.fixture(scope="session")
def eager(request):
    from wdci_ros import Enhancer

    model = getattr(request, "param", "wdci-live")
    return Enhancer(model, device="cpu", runtime="eager", precision="fp32")


@pytest.fixture(scope="session")
def nan_weights(tmp_path_factory):
    """A valid file whose network gives NaN."""
    from wdci_ros.nets import weights

    network, path = (
        weights.load("wdci-live"),
        tmp_path_factory.mktemp("weights") / "nan.safetensors",
    )
    network.detail.bias[0] = float("nan")
    weights.save(network, path, {})
    return path


@pytest.fixture
def wdci(capsys):
    """Runs a command in this process. Gives its output, or with `fails` its one line of error."""
    from wdci_ros.cli.main import main

    def run(*tokens, fails=False):
        capsys.readouterr()
        code = main([str(token) for token in tokens])
        out, error = capsys.readouterr()
        assert bool(code) == fails, out + error
        if not fails:
            return out + error
        *leading_lines, last = error.strip().splitlines()
        assert last.startswith("wdci: ") and "Traceback" not in "".join(leading_lines)
        return last

    return run


@pytest.fixture
def harness():
    from node_harness import NodeHarness

    with NodeHarness() as harness:
        yield harness


@pytest.fixture(scope="module")
def data(tmp_path_factory, daylight):
    """A tiny training set."""
    from support import write_pairs

    strips = [[view[top : top + 80] for view in daylight[:2]] for top in (0, 80, 160)]
    return write_pairs(tmp_path_factory.mktemp("data"), strips)
