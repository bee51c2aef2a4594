"""The manual's examples run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.cpu_only
ROOT = Path(__file__).parents[2]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {"__name__": "__main__"})


def test_the_graph_network_trains_as_in_eager_mode():
    # In a process of its own, since importing PyTorch Geometric replaces some of PyTorch's functions.
    program = (
        "import torch; from graph_training import build_model, community_graph, train;"
        "torch.manual_seed(0); model = build_model(); graphs = [community_graph(n) for n in (200, 320, 250)];"
        "got, want = (torch.tensor(train(model, graphs, backend)[0]) for backend in ('axfuse', None));"
        "torch.testing.assert_close(got, want)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT / "examples")
