"""The runtimes that a bundle's network can run on."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spanwatch_shared.arrays import Floats
from spanwatch_shared.bundle import Bundle
from spanwatch_shared.bundle.network import KerasNetwork
from spanwatch_shared.errors import InputError

ENGINE_NAMES = ("litert", "onnxruntime", "numpy")
"""Best first."""

_BATCH = 32
_SELF_TEST_TOLERANCE = 0.05


@dataclass(frozen=True)
class Engine:
    name: str
    run: Callable[[Floats], Floats]
    """Reconstructs float32 inputs of shape (rows, width)."""


def open_engine(bundle: Bundle, name: str = "auto") -> Engine:
    """The named engine or, for `auto`, the best one that loads and passes the bundle's self-test."""
    if name not in (*ENGINE_NAMES, "auto"):
        raise InputError(f"There is no engine {name!r}. Use auto, {', '.join(ENGINE_NAMES)}.")
    problems: dict[str, str] = {}
    for candidate in ENGINE_NAMES if name == "auto" else (name,):
        try:
            engine = load_engine(bundle, candidate)
            miss = np.linalg.norm(engine.run(bundle.self_test.inputs) - bundle.self_test.outputs)
            if miss <= _SELF_TEST_TOLERANCE * np.linalg.norm(bundle.self_test.inputs):
                return engine
            problems[candidate] = "it fails the model's self-test"
        except ImportError:
            if name != "auto":
                extra = candidate.removesuffix("runtime")
                problems[candidate] = (
                    f'it is not installed. Use pip install ".[{extra}]", or another engine'
                )
        except (
            Exception
        ) as error:  # Each runtime has error types of its own, and none may stop a node.
            problems[candidate] = str(error).strip()[:200]
    raise InputError(
        " ".join(
            f"The {each} engine cannot run this model: {why}." for each, why in problems.items()
        )
    )


def load_engine(bundle: Bundle, name: str) -> Engine:
    if name != "numpy":
        return litert_engine(bundle.tflite) if name == "litert" else onnx_engine(bundle.onnx)
    if isinstance(bundle.network, KerasNetwork):
        raise InputError(
            f"its network ({', '.join(bundle.network.layer_kinds[:3])}) needs LiteRT or onnxruntime. "
            'Install one with pip install ".[litert]", or build the model with a dense network'
        )
    return Engine("numpy", bundle.network.forward)


def litert_engine(model: bytes) -> Engine:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    # XNNPACK announces itself on standard error and, on a model this small, gains nothing that a report shows.
    interpreter = Interpreter(
        model_content=model,
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    source = interpreter.get_input_details()[0]
    target = interpreter.get_output_details()[0]
    # A file that was converted for one batch size runs at that size.
    size = _BATCH if source["shape_signature"][0] < 0 else int(source["shape"][0])
    batch = np.zeros(0, dtype=np.float32)

    def run(inputs: Floats) -> Floats:
        nonlocal batch
        # Only the inputs tell a free length. The file's own is 1, which is too short to pool.
        if inputs.shape[1:] != batch.shape[1:]:
            interpreter.resize_tensor_input(source["index"], (size, *inputs.shape[1:]), strict=True)
            interpreter.allocate_tensors()
            batch = np.zeros((size, *inputs.shape[1:]), dtype=np.float32)
        outputs = []
        for start in range(0, len(inputs), size):
            count = min(size, len(inputs) - start)
            batch[:count] = inputs[start : start + count]
            interpreter.set_tensor(source["index"], batch)
            interpreter.invoke()
            outputs.append(interpreter.get_tensor(target["index"])[:count])
        return np.concatenate(outputs) if outputs else np.empty_like(inputs)

    return Engine("litert", run)


def onnx_engine(model: bytes) -> Engine:
    # Unless this is set before the import, onnxruntime stores a device id and sends telemetry.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    source = session.get_inputs()[0].name
    return Engine("onnxruntime", lambda inputs: session.run(None, {source: inputs})[0])
