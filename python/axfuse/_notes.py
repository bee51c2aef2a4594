"""The compiler's notes on a graph as a `Report`."""

from collections.abc import Mapping

from axfuse._native import Explanation
from axfuse._report import Fallback, Kernel, Refusal, Report


def report_of(explanation: Explanation, fallbacks: Mapping[int, Fallback]) -> Report:
    """One graph's report. `fallbacks` are by the numbers of its externals."""
    return Report(
        kernels=[Kernel(k.name, tuple(k.operators), k.listing) for k in explanation.kernels],
        fallbacks=[fallbacks[call] for call in explanation.host_calls if call in fallbacks],
        refusals=[Refusal(r.producer, r.consumer, r.reason) for r in explanation.refusals],
        graphs=[explanation.graph],
        diagrams=[explanation.nodes],
    )
