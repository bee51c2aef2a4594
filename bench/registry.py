"""How a file of workloads names them.

A workload is a function of its sizes that returns `(program, inputs)`. Inputs with `requires_grad` make it a training
workload: forward and backward are timed together.
"""

import functools


def registry():
    """An empty table of `family/name/size` to builder, and the decorator that fills it."""
    workloads = {}

    def workload(family, **sizes):
        def register(build):
            for label, args in sizes.items():
                workloads[f"{family}/{build.__name__}/{label}"] = functools.partial(build, *args)
            return build

        return register

    return workloads, workload
