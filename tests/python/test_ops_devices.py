"""`axfuse.ops` on devices that are registered from Python."""

import pathlib
import subprocess
import sys

import pytest

pytestmark = pytest.mark.cpu_only


def run_scenario(*arguments):
    script = pathlib.Path(__file__).with_name("on_stand_in_device.py")
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("scenario", ["complete_device", "bare_device"])
def test_routes_on_another_device(scenario):
    run_scenario(scenario)


def test_ascend_rows_follow_the_installed_cann(tmp_path):
    def library(name, operators, suffixes=("", "GetWorkspaceSize")):
        source = "".join(f"int aclnn{op}{suffix}(void) {{ return 0; }}\n" for op in operators for suffix in suffixes)
        path = tmp_path / f"{name}.so"
        command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libopapi.so", "-o", path, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        return path

    functional = ["ScatterReduce", "SplitWithSize"]
    everything = [*functional, "InplaceScatterReduce"]
    run_scenario(
        "ascend",
        library("nothing", []),
        library("no_twins", everything, suffixes=[""]),
        library("functional", functional),
        library("everything", everything),
    )
