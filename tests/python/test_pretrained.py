"""Pretrained models against eager mode, in inference and for one training step."""

import copy
import inspect
import pathlib
import re
import runpy
import subprocess

import axfuse
import pytest
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from support import BUILD, run_without_pytorch, tensors_in
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

pytestmark = pytest.mark.cpu_only
HEAVY = re.compile(r"aten\.(mm|addmm|bmm|convolution|max_pool2d|_scaled_dot_product)")
SENTENCES = ["A compiler fuses small operators into one kernel.", "Scatters are slow."]


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """With timm's parameter names. timm itself needs torchvision, which is tied to particular PyTorch builds."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.fc = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.Linear(512, 1000)
        for k, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            self.add_module(f"layer{k}", nn.Sequential(Block(before, after), Block(after, after)))

    def forward(self, x):
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        return self.fc(F.adaptive_avg_pool2d(self.layer4(self.layer3(self.layer2(self.layer1(x)))), 1).flatten(1))


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokens = AutoTokenizer.from_pretrained(name)(SENTENCES, padding=True, return_tensors="pt")
    return AutoModel.from_pretrained(name), dict(tokens)


def distilgpt2():
    name = "distilbert/distilgpt2"
    return AutoModelForCausalLM.from_pretrained(name), dict(
        AutoTokenizer.from_pretrained(name)(SENTENCES[0], return_tensors="pt")
    )


def resnet18():
    model = ResNet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model, {"x": torch.randn(4, 3, 96, 96)}


def main_output(result):
    return result if torch.is_tensor(result) else result[0]


@pytest.mark.parametrize("load", [minilm, distilgpt2, resnet18])
def test_inference(load):
    model, inputs = load()
    with torch.no_grad():
        want = main_output(model.eval()(**inputs))
        torch.testing.assert_close(
            main_output(torch.compile(model, backend="axfuse")(**inputs)), want, rtol=1e-4, atol=1e-4
        )
        report = axfuse.explain(model, **inputs)
    assert report.kernels
    assert not [fallback for fallback in report.fallbacks if not HEAVY.match(fallback.operator)]


@pytest.mark.parametrize("load", [minilm, resnet18])
def test_export_runs_with_and_without_pytorch(load):
    model, inputs = load()
    with torch.no_grad():
        want = model.eval()(**inputs)
    program = axfuse.export(model, inputs)
    got = program(**inputs)
    assert type(got) is type(want)
    torch.testing.assert_close(tensors_in(got), tensors_in(want), rtol=1e-4, atol=1e-4)
    alone = run_without_pytorch(
        program, inspect.signature(model.forward).bind(**inputs).args, [t.dtype for t in tensors_in(want)]
    )
    torch.testing.assert_close(alone, tensors_in(got), rtol=0, atol=0)


def test_the_installed_library_embeds_a_sentence(tmp_path):
    examples = pathlib.Path(__file__).parents[2] / "examples"
    for command in (
        ["cmake", "--install", BUILD, "--component", "library", "--prefix", tmp_path],
        ["cmake", "-S", examples / "cpp", "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={tmp_path}"],
        ["cmake", "--build", tmp_path / "build"],
    ):
        subprocess.run(command, check=True, capture_output=True)
    example = runpy.run_path(str(examples / "export_minilm.py"))
    encoder = example["SentenceEncoder"]().eval()
    example["export"](encoder).save(tmp_path / "minilm.axf")
    for sentence in SENTENCES:
        ids = AutoTokenizer.from_pretrained(example["NAME"])(sentence).input_ids
        printed = subprocess.check_output([tmp_path / "build/embed", tmp_path / "minilm.axf", *map(str, ids)])
        torch.testing.assert_close(torch.tensor([list(map(float, printed.split()))]), encoder(torch.tensor([ids])))
    assert not re.search(
        b"torch|python|LLVM", subprocess.check_output(["ldd", tmp_path / "build/embed"]).replace(bytes(tmp_path), b"")
    )


def test_generate():
    model, inputs = distilgpt2()
    want = model.generate(**inputs, max_new_tokens=12, do_sample=False)
    model.forward = torch.compile(model.forward, backend="axfuse")
    with torch.profiler.profile() as profile:
        got = model.generate(**inputs, max_new_tokens=12, do_sample=False)
    assert torch.equal(got, want)
    assert any(event.key.startswith("autofused_") for event in profile.key_averages())


@pytest.mark.parametrize("load", [minilm, distilgpt2, resnet18])
def test_training_step(load):
    model, inputs = load()

    def step(wrap):
        own = copy.deepcopy(model).train()
        torch.manual_seed(1)
        scores = [t.flatten(0, -2) for t in tensors_in(wrap(own)(**inputs)) if t.requires_grad]
        sum(F.cross_entropy(t, torch.arange(len(t))) for t in scores).backward()
        return {name: p.grad for name, p in own.named_parameters()} | dict(own.named_buffers())

    got, want = step(lambda m: torch.compile(m, backend="axfuse")), step(lambda m: m)
    # Some gradients are zero but for rounding, such as that of an attention key's bias.
    noise = 1e-7 * max(t.abs().max() for t in want.values() if t.is_floating_point())
    for name, expected in want.items():
        assert (got[name] - expected).abs().max() <= 1e-3 * expected.abs().max() + noise, name
