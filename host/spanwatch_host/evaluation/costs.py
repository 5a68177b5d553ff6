"""What a network costs to store and to run."""

import math
import timeit
from collections.abc import Callable

import numpy as np

from spanwatch_host.networks.graph import Graph
from spanwatch_shared.arrays import Floats

_TIMINGS = 30


def nonzero_parameters(network: Graph) -> int:
    """Count the biases, and the weights that pruning by magnitude has not set to zero."""
    return sum(
        int(np.count_nonzero(each)) if each.ndim > 1 else each.size for each in network.arrays
    )


def multiplications(network: Graph, row: Floats) -> int:
    """Count the multiplications by kernels' weights for one input. Activations and scalings are left out."""
    shapes = network.shapes(row)
    total = 0
    for node in network.nodes:
        positions = math.prod(shapes[node.inputs[0]][:-1])
        # A convolution's kernel is applied on its shorter side, and a recurrent one's at every step that it reads.
        if not node.layer.is_recurrent:
            positions = min(positions, math.prod(shapes[node.outputs[0]][:-1]))
        total += positions * sum(array.size for array in node.layer.weights if array.ndim > 1)
    return total


def latency_us(job: Callable[[], object]) -> float:
    """Time a job. The quickest of several runs is the one that other programs disturbed least."""
    return round(1e6 * min(timeit.repeat(job, number=1, repeat=_TIMINGS)), 1)


def tflite_latency_us(tflite: bytes, row: Floats) -> float:
    """Time LiteRT on one input, with one thread."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=tflite,
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    source = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(source, (1, *row.shape))
    interpreter.allocate_tensors()

    def run() -> None:
        interpreter.set_tensor(source, row[None])
        interpreter.invoke()

    return latency_us(run)
