"""A multiplication fuses into the sum that follows it."""

import axfuse
import torch
from timing import print_table


def multiply_sum(x, y):
    return (x * y).sum(1)


def main():
    inputs = torch.rand(64, 512, 96), torch.rand(64, 512, 1)
    torch.testing.assert_close(torch.compile(multiply_sum, backend="axfuse")(*inputs), multiply_sum(*inputs))
    print(axfuse.explain(multiply_sum, *inputs))
    print_table(multiply_sum, {"64 x 512 x 96": inputs})


if __name__ == "__main__":
    main()
