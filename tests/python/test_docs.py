"""The manual's examples run."""

import re
import runpy
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.cpu_only
ROOT = Path(__file__).parents[2]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {"__name__": "__main__"})


def test_the_graph_network_trains_as_in_eager_mode(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = runpy.run_path(str(ROOT / "examples/graph_training.py"))
    graphs = [example["community_graph"](nodes) for nodes in (200, 320, 250)]
    model = example["build_model"]()
    want, got = (example["train"](model, graphs, backend)[0] for backend in (None, "axfuse"))
    torch.testing.assert_close(torch.tensor(got), torch.tensor(want))
