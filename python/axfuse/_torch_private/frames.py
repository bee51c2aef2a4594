"""Takes work that a graph does not need out of the frame that Dynamo builds around it.

On small tensors that work is several times the graph's own. Only the frame now being compiled changes, and one that
does not look as expected stays as Dynamo built it.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy, set_eval_frame
from torch._dynamo import symbolic_convert
from torch._dynamo.source import AttrSource, GetItemSource, TensorProperty, TensorPropertySource
from torch._functorch._aot_autograd import runtime_wrappers

from axfuse._native import Executable

# Each calls Python, and neither hooks nor annotations change a graph that saves nothing for a backward pass.
_GUARDS_FOR_TRAINING = ("AUTOGRAD_SAVED_TENSORS_HOOKS", "FX_ANNOTATION")
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
# The second is its name in PyTorch 2.11.
_mark_as_symbolic = (
    vars(runtime_wrappers).get("mark_dynamo_propagated_dynamic_indices")
    or vars(runtime_wrappers)["maybe_mark_dynamic_helper"]
)


def _frame_being_compiled() -> Any:
    """None where a backend is called by something else than Dynamo."""
    translator = getattr(symbolic_convert.tls, "current_tx", None)
    return None if translator is None else translator.output


def omit_profiler_range() -> None:
    """Leaves out the range around the loading of the arguments, which costs two guarded calls with no profiler too."""
    if frame := _frame_being_compiled():
        # Dynamo reads the setting when the backend has returned, and runs the hook however the frame ends.
        undo = contextlib.ExitStack()
        frame.add_cleanup_hook(undo.close)
        undo.enter_context(torch._dynamo.config.patch(record_runtime_overhead=False))


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes Dynamo leave a function and all that it calls alone, without the cost of a wrapper."""
    set_code_exec_strategy(function.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))
    return function


def read_sizes_directly() -> None:
    """Dynamo reads each symbolic size through two wrappers, in case that runs Python. Plain tensors run none."""
    frame = _frame_being_compiled()
    if not frame or frame.torch_function_mode_stack:
        return
    plain = {given.source for given in frame.graphargs if given.is_tensor and type(given.example) in _PLAIN_TENSORS}
    for given in frame.graphargs:
        source = given.source
        if isinstance(source, TensorPropertySource) and source.prop is TensorProperty.SIZE and source.base in plain:
            given.source = GetItemSource(AttrSource(source.base, "shape"), source.idx)


def inference_entry(executable: Executable, symbolic_axes: Mapping[int, set[int]]) -> Callable[..., Any]:
    """What Dynamo should call for an inference graph that needs no wrapper."""
    run = functools.partial(executable.run_untraced, set_eval_frame)
    return unwrapped(marking(run, symbolic_axes), saves_tensors=False)


def marking(run: Callable[..., Any], symbolic_axes: Mapping[int, set[int]]) -> Callable[..., Any]:
    """Marks these axes of the results as AOTAutograd does, so that the next graph is symbolic from the start."""

    @untraced
    def entry(*given: Any) -> Any:
        results = run(*given)
        for position, axes in symbolic_axes.items():
            _mark_as_symbolic(results[position], axes)
        return results

    return entry if symbolic_axes else run


def unwrapped(entry: Callable[..., Any], saves_tensors: bool) -> Callable[..., Any]:
    """Dynamo wraps what a backend returns in Python that switches tracing off, which `entry` does itself."""
    if frame := _frame_being_compiled():
        frame.add_cleanup_hook(functools.partial(_unwrap, frame, entry, saves_tensors))
    return entry


def _unwrap(frame: Any, entry: Callable[..., Any], saves_tensors: bool) -> None:
    for name in frame.installed_globals:
        if getattr(frame.global_scope.get(name), "_torchdynamo_orig_callable", None) is not entry:
            continue
        frame.global_scope[name] = entry
        # This graph is the whole frame, so nothing else needs these guards.
        needless = [guard for guard in frame.guards if guard.create_fn_name() in _GUARDS_FOR_TRAINING]
        for guard in [] if saves_tensors else needless:
            frame.guards.inner.remove(guard)
