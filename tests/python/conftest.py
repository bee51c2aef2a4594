import os

import pytest
import torch
from support import TARGETS

# Mirrors of the model hub advise a timeout of decades, and its client fails on any that `epoll` cannot take.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", "0")) > (DAY := 86_400):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(DAY)


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", choices=TARGETS, help="where the tests put their tensors")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("cpu_only") and config.getoption("device") != "cpu":
            item.add_marker(pytest.mark.skip(reason="it is about the CPU target"))


@pytest.fixture(autouse=True, scope="session")
def _default_device(pytestconfig):
    device = pytestconfig.getoption("device")
    os.environ["AXFUSE_TARGET"] = TARGETS[device]
    torch.set_default_device(None if device == "cpu" else device)


@pytest.fixture(autouse=True, scope="session")
def _cache_of_its_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AXFUSE_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(autouse=True)
def _fresh_state():
    torch.manual_seed(0)
    torch.compiler.reset()
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
