"""Takes work that a graph does not need out of the frame that Dynamo builds around it.

On small tensors that work is several times the graph's own. Only the frame now being compiled changes, and one that
does not look as expected stays as Dynamo built it.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo.eval_frame import set_eval_frame
from torch._dynamo import symbolic_convert
from torch._dynamo.guards import GuardBuilder

from axfuse._native import Executable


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


def direct_entry(executable: Executable) -> Callable[..., Any]:
    """What Dynamo should call for an inference graph that needs no wrapper."""
    entry = functools.partial(executable.run_untraced, set_eval_frame)
    if frame := _frame_being_compiled():
        frame.add_cleanup_hook(functools.partial(_unwrap, frame, entry))
    return entry


def _unwrap(frame: Any, entry: Callable[..., Any]) -> None:
    """Dynamo wraps `entry` in Python that switches tracing off, which `entry` does itself."""
    for name in frame.installed_globals:
        if getattr(frame.global_scope.get(name), "_torchdynamo_orig_callable", None) is not entry:
            continue
        frame.global_scope[name] = entry
        # So this graph is the whole frame, and it saves no tensors.
        for guard in [guard for guard in frame.guards if guard.create_fn is GuardBuilder.AUTOGRAD_SAVED_TENSORS_HOOKS]:
            frame.guards.inner.remove(guard)
