"""PyTorch Geometric's models. Version 2.8 needs two repairs on Python 3.15 with PyTorch 2.16, even in eager mode."""

import types
import typing

import torch
lazy from torch_geometric import inspector
lazy from torch_geometric.nn import models


def _type_of(annotation, names):
    return typing.get_type_hints(types.SimpleNamespace(__annotations__={"it": annotation}), names)["it"]


def model_class(name):
    # Its import calls a function that PyTorch has removed, and its layers a private one that Python has changed.
    vars(torch.jit).setdefault("script", lambda scripted: scripted)
    inspector.eval_type = _type_of
    return getattr(models, name)
