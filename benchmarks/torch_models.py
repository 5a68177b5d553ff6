"""A chain of dense, Conv1D and LSTM layers as a PyTorch model with the same weights, and Torch-Pruning run on it."""

import numpy as np
import torch
import torch_pruning

from spanwatch_host.networks.graph.units import unit_groups
from spanwatch_host.networks.layers.weighted import WeightedLayer

importance = torch_pruning.importance
CRITERIA = {
    "L1": lambda: importance.GroupMagnitudeImportance(p=1),
    "L2": lambda: importance.GroupMagnitudeImportance(p=2),
    "LAMP": importance.LAMPImportance,
    "FPGM": importance.FPGMImportance,
    "Taylor": importance.GroupTaylorImportance,
    "Hessian": importance.GroupHessianImportance,
}
ACTIVATIONS = {"relu": torch.relu, "elu": torch.nn.functional.elu, "linear": lambda sums: sums}


def _holding(module, weights, bias=None):
    module.weight.data = torch.tensor(np.ascontiguousarray(weights))
    module.bias = None if bias is None else torch.nn.Parameter(torch.tensor(bias))
    return module


def _linear(matrix, bias=None):
    return _holding(torch.nn.Linear(*matrix.shape), matrix.T, bias)


class TorchDense(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.sums, self.activate = _linear(*layer.weights), ACTIVATIONS[layer.activation]

    def forward(self, values):
        return self.activate(self.sums(values))


class TorchConvolution(torch.nn.Module):
    """With "same" padding, for a kernel that exceeds its stride by an even number, or a stride of 1."""

    def __init__(self, layer):
        super().__init__()
        (kernel, bias), (stride,) = layer.weights, layer.config["strides"]
        spare, is_transposed = len(kernel) - stride, layer.kind.endswith("Transpose")
        kind = torch.nn.ConvTranspose1d if is_transposed else torch.nn.Conv1d
        inputs = kernel.shape[2 if is_transposed else 1]
        module = kind(inputs, len(bias), len(kernel), stride, "same" if stride == 1 else spare // 2)
        self.sums, self.activate = _holding(module, kernel.T, bias), ACTIVATIONS[layer.activation]

    def forward(self, values):
        return self.activate(self.sums(values))


class TorchLstm(torch.nn.Module):
    """Each gate is a pair of linear layers, since Torch-Pruning's criteria do not score the weights of nn.LSTM."""

    def __init__(self, layer):
        super().__init__()
        kernels, recurrents, biases = (np.split(array, 4, axis=-1) for array in layer.weights)
        self.reading = torch.nn.ModuleList(map(_linear, kernels, biases))
        self.recalling = torch.nn.ModuleList(map(_linear, recurrents))

    def forward(self, values):
        from_inputs, states, memory = [each(values) for each in self.reading], [], 0
        for step in range(values.shape[1]):
            sums = [each[:, step] for each in from_inputs]
            if states:
                sums = [
                    own + recall(states[-1])
                    for own, recall in zip(sums, self.recalling, strict=True)
                ]
            memory = sums[1].sigmoid() * memory + sums[0].sigmoid() * sums[2].tanh()
            states.append(sums[3].sigmoid() * memory.tanh())
        return torch.stack(states, 1)


def to_torch(network, windows):
    """The model, and the windows in the shape that it takes."""
    kinds = {
        "Dense": TorchDense,
        "Conv1D": TorchConvolution,
        "Conv1DTranspose": TorchConvolution,
        "LSTM": TorchLstm,
    }
    layers = [node.layer for node in network.nodes if isinstance(node.layer, WeightedLayer)]
    shape = {"Dense": (-1,), "Conv1D": (1, -1), "LSTM": (-1, len(layers[0].weights[0]))}[
        layers[0].kind
    ]
    model = torch.nn.Sequential(*(kinds[layer.kind](layer) for layer in layers))
    return model, torch.tensor(windows).reshape(len(windows), *shape)


def pruned_loss(criterion, base, training, unseen, size, *, spare_bottleneck):
    """With every hidden layer, or all but the narrowest, cut by the ratio that leaves this size or a hair over it."""
    groups = unit_groups(base)
    is_spared = (np.arange(len(groups.widths)) == groups.widths.argmin()) & spare_bottleneck

    def count(ratio):
        return groups.parameter_count(
            np.where(is_spared, groups.widths, (groups.widths * (1 - ratio)).astype(int))
        )

    ratio = max(
        each for each in np.linspace(0, 0.99, 991) if count(each) >= size * base.parameter_count
    )
    (model, inputs), judge = (
        to_torch(base, training[:: 1 + len(training) // 1000]),
        CRITERIA[criterion](),
    )
    whole = [model[-1], *(model[place] for place in np.flatnonzero(is_spared))]
    example = inputs[:1, :2] if isinstance(model[0], TorchLstm) else inputs[:1]
    pruner = torch_pruning.pruner.BasePruner(
        model, example, judge, pruning_ratio=ratio, ignored_layers=whole
    )
    if criterion == "Hessian":
        for row in inputs[:: len(inputs) // 100].split(1):
            model.zero_grad()
            torch.mean((model(row) - row) ** 2).backward()
            judge.accumulate_grad(model)
    elif criterion == "Taylor":
        torch.mean((model(inputs) - inputs) ** 2).backward()
    pruner.step()
    assert sum(each.numel() for each in model.parameters()) >= size * base.parameter_count
    with torch.no_grad():
        tested = torch.tensor(unseen).reshape(len(unseen), *inputs.shape[1:])
        return float(torch.mean((model(tested) - tested) ** 2))
