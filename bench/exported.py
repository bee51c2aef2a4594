"""Runs the exported models from C++, in a process without PyTorch, and gives each one's share of the processor's peak.

The peak is that of a loop of independent multiply-adds on all threads. Needs a build with the tests: `scripts/setup`.
"""

import argparse
import pathlib
import re
import subprocess
import sys
import tempfile

import axfuse
import torch
from clocks import median_seconds, on_host
from models import WORKLOADS
from speed import disagreement
from torch.utils.flop_counter import FlopCounterMode

sys.path.append(str(pathlib.Path(__file__).parents[1] / "tests/python"))
from support import run_without_pytorch

PEAK_PROGRAM = """
#include <omp.h>
#include <stdio.h>
typedef float vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));
volatile vector given;
int main(void) {
  const long turns = 50000000;
  double fastest = 1e9;
  for (int round = 0; round < 7; ++round) {
    const double start = omp_get_wtime();
#pragma omp parallel
    {
      vector factor = given, totals[12];
      for (int k = 0; k < 12; ++k) totals[k] = given;
      for (long turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 12
        for (int k = 0; k < 12; ++k) totals[k] = totals[k] * factor + factor;
      }
      for (int k = 0; k < 12; ++k) given = totals[k];
    }
    if (omp_get_wtime() - start < fastest) fastest = omp_get_wtime() - start;
  }
  printf("%f", 2.0 * turns * 12 * sizeof(vector) / sizeof(float) * omp_get_max_threads() / fastest);
}
"""


def peak_flops():
    with tempfile.TemporaryDirectory() as folder:
        command = ["gcc", "-O3", "-march=native", "-fopenmp", "-xc", "-", "-o", f"{folder}/peak"]
        subprocess.run(command, input=PEAK_PROGRAM, text=True, check=True)
        return float(subprocess.check_output(f"{folder}/peak"))


def product_flops(model, inputs):
    """Of matrix products and convolutions. Attention counts by the products that it stands for."""
    with FlopCounterMode(display=False) as counter, torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        model(*inputs)
    return counter.get_total_flops()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression over the models' names")
    only, peak, wrong = parser.parse_args().only, peak_flops(), 0
    print(f"The peak is {peak / 1e9:.0f} GFLOP/s\n{'milliseconds per call':36}{'Python':>9}{'C++':>9}{'of peak':>9}")
    for name, build in WORKLOADS.items():
        if not re.search(only, name):
            continue
        model, inputs = build()
        program, seconds = axfuse.export(model, inputs), []
        fault = disagreement(run_without_pytorch(program, inputs, [torch.float32], seconds), [model(*inputs).detach()])
        in_python = median_seconds({"": lambda program=program, inputs=inputs: program(*inputs)}, on_host)[""]
        share = product_flops(model, inputs) / in_python / peak
        print(f"{name:36}{in_python * 1e3:9.2f}{seconds[0] * 1e3:9.2f}{share:9.0%}  {fault or ''}", flush=True)
        wrong += fault is not None
    return wrong


if __name__ == "__main__":
    sys.exit(main())
