"""Seeded slices of the long sweeps, and the known faults of fusing compilers."""

import subprocess
import sys
from pathlib import Path

import fuzz
import pytest
import torch
from random_programs import Program
from torch import randn

pytestmark = pytest.mark.filterwarnings("ignore")
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_random_programs(first):
    assert not list(filter(None, map(fuzz.failure_of, range(first, first + 50))))


@pytest.mark.cpu_only
def test_random_programs_that_are_exported_saved_and_loaded():
    assert not [failure for seed in range(40) if (failure := fuzz.failure_of(seed, fuzz.export_difference))]


def test_the_fuzzer_shrinks_a_failure():
    statements = ["v1 = x0 + x1", "v2 = v1.flip(0)", "v3 = v2 * 3", "v4 = x1.abs()"]
    program = Program({"x0": randn(3), "x1": randn(3)}, statements, ["v3", "v4"])
    small = fuzz.shrink(program, lambda p: any("flip" in statement for statement in p.statements))
    assert len(small.statements) == len(small.outputs) == 1


@pytest.mark.parametrize("part", range(4))
def test_operator_database(part):
    # In a process of its own, since importing the database changes PyTorch's global settings.
    command = [sys.executable, ROOT / "tests/python/operator_sweep.py", "--samples", "2", "--slice", f"{part}/60"]
    result = subprocess.run([*command, "--device", torch.get_default_device().type], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "'native'" in result.stdout


@pytest.mark.cpu_only
@pytest.mark.parametrize("options", [["--threads", "7"], ["--dynamic"]], ids=" ".join)
def test_known_faults(options):
    result = subprocess.run([sys.executable, ROOT / "bench/agree.py", *options], capture_output=True, text=True)
    assert result.stdout.endswith("54 passed, 0 failed\n"), result.stdout
