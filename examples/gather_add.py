"""A gather and an add become one kernel, which the profiler shows by name."""

import axfuse
import torch
from timing import print_table


def gather_add(x, indices, y):
    return torch.add(torch.gather(x, 1, indices), y)


def inputs(rows, width):
    return torch.randn(rows, width), torch.randint(width, (rows, width // 2)), torch.randn(rows, width // 2)


def main():
    x, indices, y = inputs(128, 50)
    fused = torch.compile(gather_add, backend="axfuse", dynamic=False, fullgraph=True)
    torch.testing.assert_close(fused(x, indices, y), gather_add(x, indices, y), rtol=0, atol=0)
    print("The result equals eager PyTorch's.")

    with axfuse.profile("./profiling", wait=1, warmup=1, active=100) as run:
        for _ in range(102):
            fused(x, indices, y)
            run.step()
    kernels = run.trace.summary()["kernels"]
    print("\nKernels and operators in 100 profiled steps:")
    for kernel in kernels:
        print(f"  {kernel['name']}: {kernel['count']} calls, {kernel['mean_ns'] / 1000:.1f} microseconds each")
    assert [kernel["core"] for kernel in kernels] == ["fused"], "expected one fused kernel and no gather"
    print(f"It comes from {kernels[0]['locations']} and is {kernels[0]['bound']}-bound. See profiling/report.html.")

    print_table(gather_add, {"128 x 50": (x, indices, y), "4096 x 1024": inputs(4096, 1024)})
    print("Entering any torch.compile function takes longer than the small case does in eager mode.")


if __name__ == "__main__":
    main()
