"""An add and a comparison become one kernel, and the sum is never stored."""

import axfuse
import torch
from timing import print_table


def add_compare(x, y, limit):
    return torch.ge(x + y, limit)


def main():
    inputs = torch.randn(2048, 2048), torch.randn(2048, 2048), torch.randn(2048)
    assert torch.equal(torch.compile(add_compare, backend="axfuse")(*inputs), add_compare(*inputs))
    print(axfuse.explain(add_compare, *inputs))
    print_table(add_compare, {"2048 x 2048": inputs})


if __name__ == "__main__":
    main()
