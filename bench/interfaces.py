#!/usr/bin/env python3
"""Time what a user waits for besides the calls themselves, beside PyTorch's nearest equivalent.

    interfaces.py

Each figure is the least of three fresh processes, with the kernel cache off.
"""

import os
import subprocess
import sys
import tempfile

MODELS = {
    "small": "model, x = torch.nn.LayerNorm(64), torch.randn(8, 64)",
    "large": "layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True, dropout=0)\n"
    "model, x = torch.nn.TransformerEncoder(layer, 6).requires_grad_(False), torch.randn(1, 128, 512)",
}
SCATTER = "x, index = torch.randn(40_000, 64), torch.randint(40_000, (40_000,))"
# Each side is what to prepare, and what to time.
ON_MODELS = {
    "explain": [("", "axfuse.explain(model, x)"), ("", "torch._dynamo.explain(model)(x)")],
    "export": [("", "axfuse.export(model, (x,))"), ("", "torch.export.export(model, (x,)).run_decompositions()")],
    "save": [
        ("program = axfuse.export(model, (x,))", "program.save('model.axf')"),
        ("program = torch.export.export(model, (x,))", "torch.export.save(program, 'model.pt2')"),
    ],
    "load and call": [("", "axfuse.load('model.axf')(x)"), ("", "torch.export.load('model.pt2').module()(x)")],
}
OTHERS = {
    "import": [("", "import axfuse"), ("", "import torch")],
    "command line": [("import sys, subprocess", "subprocess.run([sys.executable, '-m', 'axfuse', '--help'])"), None],
    "first eager scatter": [
        (f"import axfuse, torch; {SCATTER}", "axfuse.ops.index_add(x, 0, index, x)"),
        (f"import torch; {SCATTER}", "torch.index_add(x, 0, index, x)"),
    ],
}


def milliseconds(prepare, timed, folder):
    source = f"import time\n{prepare}\nstart = time.perf_counter()\n{timed}\nprint(time.perf_counter() - start)"
    options = {"cwd": folder, "env": os.environ | {"AXFUSE_CACHE_DIR": ""}, "stderr": subprocess.DEVNULL}
    runs = (subprocess.check_output([sys.executable, "-c", source], **options) for _ in range(3))
    return 1000 * min(float(output.split()[-1]) for output in runs)


def main():
    rows = dict(OTHERS)
    for size, model in MODELS.items():
        for name, sides in ON_MODELS.items():
            rows[f"{name}, {size}"] = [(f"import axfuse, torch\n{model}\n{first}", timed) for first, timed in sides]
    print(f"{'milliseconds':28}{'axfuse':>10}{'PyTorch':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for name, sides in rows.items():
            print(f"{name:28}" + "".join(f"{milliseconds(*side, folder):10.1f}" for side in sides if side), flush=True)


if __name__ == "__main__":
    main()
