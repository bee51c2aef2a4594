"""The file that `Program.save` writes, whole and damaged."""

import json
import pathlib
import random
import resource
import signal
import struct
import subprocess
import sys
import zlib

import axfuse
import pytest
import torch
import torch.nn.functional as F
from support import assert_close

pytestmark = pytest.mark.cpu_only
HEADER = struct.Struct("<8sIIQQ")
VERSIONS = sorted(pathlib.Path(__file__).parents[1].glob("data/version-*.axf"))


def ramp(*shape):
    return torch.arange(torch.Size(shape).numel()).float().sin().view(shape)


TABLE, WEIGHT = ramp(10, 8), ramp(20, 8)


def sample_model(ids, written):
    """The files in tests/data hold this, so it must not change. It has every primitive."""
    rows = F.linear(F.embedding(ids, TABLE), WEIGHT).softmax(-1)
    pooled = F.embedding_bag(ids, TABLE, torch.tensor([0, 1]))
    summed = torch.zeros(10, 20).index_add(0, ids, rows).slice_scatter(WEIGHT.T[:2], 0, 3, 5)
    written.add_(torch.arange(3) * 0.5)
    return torch.cat([summed.cumsum(0).flatten(), pooled.flatten()]).clamp(min=-torch.inf), rows.sort().values[:, 1:]


def sample_inputs(count=4):
    return torch.arange(count) * 3 % 10, ramp(3)


def sample_program():
    return axfuse.export(sample_model, sample_inputs(), ({0: torch.export.Dim("count")}, None))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    sample_program().save(path := tmp_path_factory.mktemp("saved") / "sample.axf")
    return path.read_bytes()


def load_bytes(tmp_path, data):
    (path := tmp_path / "changed.axf").write_bytes(data)
    return axfuse.load(path)


def with_graph(data, change):
    """The file with another graph, and a checksum to match."""
    magic, version, _, graph_bytes, weight_bytes = HEADER.unpack_from(data)
    graph = json.loads(data[HEADER.size : HEADER.size + graph_bytes])
    change(graph)
    text, weights = json.dumps(graph).encode(), data[HEADER.size + graph_bytes :]
    return HEADER.pack(magic, version, zlib.crc32(text + weights), len(text), weight_bytes) + text + weights


def first(graph, primitive):
    return next(node for node in graph["nodes"] if node["primitive"] == primitive)


def test_there_is_a_file_of_each_version(saved):
    assert [path.stem for path in VERSIONS] == [f"version-{k + 1}" for k in range(HEADER.unpack_from(saved)[1])]


@pytest.mark.parametrize("path", VERSIONS, ids=lambda path: path.stem)
def test_every_version_loads(path):
    ours, theirs = sample_inputs(9), sample_inputs(9)
    assert_close((axfuse.load(path)(*ours), ours), (sample_model(*theirs), theirs))


def test_loading_and_saving_again_changes_nothing(saved, tmp_path):
    load_bytes(tmp_path, saved).save(tmp_path / "changed.axf")
    assert (tmp_path / "changed.axf").read_bytes() == saved


def test_loading_does_not_import_the_tracer():
    program = f"import sys, axfuse; axfuse.load({str(VERSIONS[0])!r}); assert 'torch._dynamo' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda data: b"", "not a saved axfuse program"),
        (lambda data: b"PK\x03\x04" + data, "not a saved axfuse program"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: data.replace(b"\r\n", b"\n"), "copied as text"),
        (lambda data: data[:8] + struct.pack("<I", 77) + data[12:], "format version 77 and needs a newer axfuse"),
        (lambda data: data[:24] + struct.pack("<Q", 2**64 - 1) + data[32:], "cut short"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(saved, tmp_path, change, complaint):
    with pytest.raises(axfuse.FormatError, match=f"changed.axf: .*{complaint}"):
        load_bytes(tmp_path, change(saved))


def test_any_flipped_bit_is_found(saved, tmp_path):
    for position in [*range(HEADER.size), *random.Random(0).sample(range(len(saved)), 200)]:
        data = bytearray(saved)
        data[position] ^= 1 << position % 8
        with pytest.raises(axfuse.FormatError):
            load_bytes(tmp_path, data)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda graph: first(graph, "view")["source"][-1].update(offset=10**6), "outside its tensor"),
        (lambda graph: first(graph, "map").update(operands=[10**6]), "operands come before"),
        (lambda graph: first(graph, "map").update(op="system"), 'the name "system" is unknown'),
        (lambda graph: first(graph, "map").update(op="narrow"), "only kernels have"),
        (lambda graph: graph.update(offsets=[at and 2**40 for at in graph["offsets"]]), "outside the file"),
        (lambda graph: graph["outputs"].append(-1), "an output is not an object"),
        (lambda graph: graph["outputs"].pop(), "do not fit the graph"),
        (lambda graph: graph["calls"][0].update(op="aten::from_file"), "needs the operator aten::from_file"),
        (lambda graph: graph["calls"][0].update(op="elsewhere::op"), "import the package that defines it"),
        (lambda graph: graph["calls"][0].update(op="eval"), "eval"),
        (lambda graph: graph["signature"].update(arguments="[" * 100_000), "nested too deeply"),
    ],
)
def test_the_graph_is_verified_before_it_is_compiled(saved, tmp_path, change, complaint):
    with pytest.raises(axfuse.FormatError, match=complaint):
        load_bytes(tmp_path, with_graph(saved, change))


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    program = axfuse.export(torch.sin, torch.ones([1] * 48 + [3]))
    with pytest.raises(axfuse.UnsavableError, match="more than 48 axes"):
        program.save(tmp_path / "program.axf")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_leaves_the_old_file(saved, tmp_path):
    program = load_bytes(tmp_path, saved)
    (path := tmp_path / "changed.axf").write_bytes(b"old")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            program.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [(found, found.read_bytes()) for found in tmp_path.iterdir()] == [(path, b"old")]
    with pytest.raises(FileNotFoundError, match="nowhere"):
        program.save(tmp_path / "nowhere/program.axf")
    with pytest.raises(FileNotFoundError, match=r"missing\.axf"):
        axfuse.load(tmp_path / "missing.axf")
