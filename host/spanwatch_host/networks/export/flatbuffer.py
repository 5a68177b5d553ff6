"""What a TFLite file holds, and changes to it that its converter has no setting for."""

from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from spanwatch_shared.errors import SpanwatchError

_OPERATOR = schema.BuiltinOperator
_WEIGHTS_ALIGNMENT = 16


class _AlignedBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """Python's builder ignores the schema's `force_align`, which runtimes that read weights in place rely on."""

    def CreateNumpyVector(self, x: Any) -> Any:
        if x.itemsize == 1:
            self.Prep(_WEIGHTS_ALIGNMENT, x.size)
        return super().CreateNumpyVector(x)


def without_names(tflite: bytes) -> bytes:
    """Keras numbers layers through a process's life, so their names would make one network give different files."""
    return _unnamed(_read(tflite))


def without_float_steps(tflite: bytes) -> bytes:
    """TFLite has an int8 ELU, but its converter goes to float32 and back around each. Take those detours out."""
    model = _read(tflite)
    graph = model.subgraphs[0]
    codes = [model.operatorCodes[operator.opcodeIndex].builtinCode for operator in graph.operators]
    for place in reversed(range(len(codes))):
        if codes[place : place + 3] == [_OPERATOR.DEQUANTIZE, _OPERATOR.ELU, _OPERATOR.QUANTIZE]:
            before, elu, after = graph.operators[place : place + 3]
            elu.inputs = before.inputs
            elu.outputs = after.outputs
            graph.operators[place : place + 3] = [elu]
    result = _unnamed(model)
    if not is_integer(result):
        raise SpanwatchError(
            "TensorFlow's converter left a step in float32. Export this model without `qat`."
        )
    return result


def is_integer(tflite: bytes) -> bool:
    """Tell whether every step gives 8-bit integers, but for the last, which converts them."""
    graph = _read(tflite).subgraphs[0]
    outputs = [index for operator in graph.operators[:-1] for index in operator.outputs]
    return {graph.tensors[index].type for index in outputs} == {schema.TensorType.INT8}


def operator_names(tflite: bytes) -> list[str]:
    """List the built-in operators that the model calls."""
    model = _read(tflite)
    used = {
        model.operatorCodes[operator.opcodeIndex].builtinCode
        for graph in model.subgraphs
        for operator in graph.operators
    }
    return sorted(name for name, code in vars(_OPERATOR).items() if name.isupper() and code in used)


def input_shape(tflite: bytes) -> list[int]:
    """Return the shape of one input."""
    graph = _read(tflite).subgraphs[0]
    return [int(size) for size in graph.tensors[graph.inputs[0]].shape[1:]]


def _read(tflite: bytes) -> Any:
    return schema.ModelT.InitFromPackedBuf(bytearray(tflite), 0)


def _unnamed(model: Any) -> bytes:
    for graph in model.subgraphs:
        graph.name = "main" if graph is model.subgraphs[0] else ""
        for tensor in graph.tensors:
            tensor.name = ""
    graph = model.subgraphs[0]
    graph.tensors[graph.inputs[0]].name = "rows"
    graph.tensors[graph.outputs[0]].name = "reconstruction"
    builder = _AlignedBuilder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
