"""`axfuse.ops.which`."""

import dataclasses
import inspect
from typing import Any

from axfuse.ops import _functions
from axfuse.ops._forms import ENTRIES


@dataclasses.dataclass(frozen=True)
class Choice:
    route: str
    summary: str
    passed: dict[str, str]
    """The earlier routes, each with the reason why it does not take the call."""

    def __str__(self) -> str:
        return "\n".join([f"{self.route}: {self.summary}", *(f"  not {k}: {why}" for k, why in self.passed.items())])


def which(name: str, /, *args: Any, **kwargs: Any) -> Choice:
    """The route that `axfuse.ops.<name>(*args, **kwargs)` takes, and why. It does not run the call."""
    if name not in ENTRIES:
        raise ValueError(f"axfuse.ops has no operator {name!r}; it has {', '.join(sorted(ENTRIES))}")
    inspect.signature(getattr(_functions, name)).bind(*args, **kwargs)
    args, kwargs = _functions.as_pytorch_spells(name, args, kwargs)
    route, passed = ENTRIES[name].which(*args, **kwargs)
    if route is None:
        raise RuntimeError(f"{name}: every route is switched off or unavailable")
    return Choice(route.name, route.summary, dict(passed))
