"""The ways to run a program that the benchmarks compare."""

import copy
import pathlib
import tempfile

import axfuse
import torch
import torch._inductor.config


def contender(name, program, inputs, dynamic=False):
    """Any other name is a backend of `torch.compile`."""
    if name == "eager":
        return program
    if name == "export":
        return axfuse.export(program, copy.deepcopy(inputs))
    if name == "frozen":
        return frozen_inductor(program, inputs, dynamic)
    if name == "onnxruntime":
        return onnx_runtime(program, inputs)
    if name == "jax":
        return in_jax(program.__qualname__.partition(".")[0])
    return torch.compile(program, backend=name, dynamic=dynamic)


def frozen_inductor(program, inputs, dynamic):
    compiled = torch.compile(copy.deepcopy(program), dynamic=dynamic, options={"freezing": True})
    with torch._inductor.config.patch(freezing=True):  # Dynamo reads this before it sees the option
        compiled(*copy.deepcopy(inputs))
    return compiled


def in_jax(workload):
    """None for a workload that has no translation. Needs jax."""
    from jax_blocks import translation_of

    return translation_of(workload)


def onnx_runtime(module, inputs):
    """With all its graph optimisations, on as many threads as PyTorch. Needs onnxruntime and onnxscript."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads spin within a call. Spinning on after it would slow whichever contender comes next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "model.onnx")
        torch.onnx.export(module, tuple(inputs), path, verbose=False)
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [given.name for given in session.get_inputs()]

    def run(*tensors):
        (result,) = session.run(None, {name: t.numpy() for name, t in zip(names, tensors, strict=True)})
        return torch.from_numpy(result)

    return run
