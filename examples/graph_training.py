"""Trains a PyTorch Geometric GCN, with the library's default options, on graphs of changing size.

Needs `torch_geometric`.
"""

import copy
import time

import torch
import torch.nn.functional as F
from geometric import model_class

FEATURES, CLASSES, DEGREE = 64, 8, 10


def build_model():
    return model_class("GCN")(FEATURES, 96, num_layers=2, out_channels=CLASSES)


def community_graph(nodes):
    """Noisy features that hint at each node's class, and edges that mostly stay within a class."""
    labels = torch.arange(nodes) % CLASSES
    features = torch.randn(nodes, FEATURES) + F.one_hot(labels, FEATURES)
    source = torch.randint(nodes, (nodes * DEGREE,))
    hop = torch.randint(nodes // CLASSES, source.shape) * CLASSES + (torch.rand(source.shape) < 0.2)
    return features, torch.stack([source, (source + hop) % (nodes // CLASSES * CLASSES)]), labels


def train(model, graphs, backend=None):
    """The last loss, the seconds that the first step took, and the mean seconds for the others."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    # `fullgraph` lets Dynamo trace through the self-loops, whose number depends on the data.
    forward = torch.compile(model, backend=backend, dynamic=True, fullgraph=True) if backend else model
    seconds = []
    for features, edges, labels in graphs:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(features, edges), labels)
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return loss.item(), seconds[0], sum(seconds[1:]) / len(seconds[1:])


def main():
    torch.manual_seed(0)
    graphs = [community_graph(nodes) for nodes in torch.randint(10_000, 30_000, (20,)).tolist()]
    model = build_model()
    print(f"{'':10}{'last loss':>12}{'first step, s':>16}{'other steps, ms':>18}")
    for backend in (None, "inductor", "axfuse"):
        loss, first, rest = train(model, graphs, backend)
        print(f"{backend or 'eager':10}{loss:12.4f}{first:16.2f}{rest * 1e3:18.1f}", flush=True)


if __name__ == "__main__":
    main()
