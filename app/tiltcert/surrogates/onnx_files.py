"""An ONNX model as a predictor, by onnxruntime, which is an extra."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from tiltcert.numerics.arrays import Floats
from tiltcert.surrogates.loaded import Inputs, Loaded, Matrix, Regressor, extra, unsupported

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}
# A loop could run for as long as some later row makes it, and a random draw is no function of the design.
_REFUSED = {
    "Loop",
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}
# Far below any real error, and far enough above zero for a score to be divided by it.
_SIGMA_FLOOR = 1e-12


def load(data: bytes, *, is_new: bool) -> Loaded:
    """The model takes one matrix of numbers, or one column for each feature. It gives μ and, as `sigma`, perhaps σ."""
    model = extra("onnx", "onnx").load_model_from_string(data)
    _refuse_what_is_not_self_contained(model)
    session = _session(data)
    inputs = session.get_inputs()
    if not inputs or any(
        each.type not in _TYPES or len(each.shape) != 2 or not isinstance(each.shape[1], int) for each in inputs
    ):
        raise unsupported("An ONNX model must take numbers, shaped (rows, features) with a fixed number of features.")
    if len(inputs) > 1 and any(each.shape[1] != 1 for each in inputs):
        raise unsupported("An ONNX model with several inputs must take one column in each.")
    outputs = [each.name for each in session.get_outputs()]
    if outputs[1:] not in ([], ["sigma"]):
        raise unsupported(
            f"The ONNX model has {len(outputs)} outputs. It must give μ, and then at most one named `sigma`."
        )
    # PyTorch exports a fixed batch of one row, unless it is told otherwise.
    takes_one_row = inputs[0].shape[0] == 1

    def run(rows: Matrix) -> Floats:
        parts = [rows] if len(inputs) == 1 else np.hsplit(rows, len(inputs))
        typed = [part.astype(_TYPES[each.type]) for each, part in zip(inputs, parts, strict=True)]
        if any(cast.dtype.kind == "i" and (cast != part).any() for cast, part in zip(typed, parts, strict=True)):
            raise ValueError("an input takes whole numbers")
        try:
            results = session.run(outputs, {each.name: part for each, part in zip(inputs, typed, strict=True)})
        except Exception as error:  # onnxruntime's errors share no narrower class
            raise ValueError(str(error)) from error
        if any(np.size(result) != len(rows) for result in results):
            raise unsupported(
                "The ONNX model does not give one value for each row. Export one model for each response."
            )
        return np.array([np.ravel(result) for result in results], float)

    def predict(rows: Matrix) -> Floats:
        results = np.hstack([run(row[None]) for row in rows]) if takes_one_row else run(rows)
        return results if len(outputs) > 1 else results[0]

    recorded = session.get_modelmeta().custom_metadata_map.get("feature_names")
    names = [each.name for each in inputs] if len(inputs) > 1 else json.loads(recorded) if recorded else None
    regressor = Regressor(predict, sigma_floor=_SIGMA_FLOOR if len(outputs) > 1 else None)
    return Loaded("ONNX", regressor, Inputs(sum(each.shape[1] for each in inputs), names, {}))


def _session(data: bytes) -> Any:
    runtime = extra("onnxruntime", "onnx")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its messages may quote a row
    return runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])


def _refuse_what_is_not_self_contained(model: Any) -> None:
    own_functions = {function.domain for function in model.functions}
    for part in _messages(model):
        kind = part.DESCRIPTOR.name
        if kind == "TensorProto" and (part.external_data or part.data_location):
            raise unsupported("The ONNX model keeps data in other files. Export it as one, with external_data=False.")
        if kind == "NodeProto" and (part.op_type in _REFUSED or part.domain not in _DOMAINS | own_functions):
            raise unsupported(f"The ONNX model uses the operator {part.op_type[:60]}, which the service will not run.")
        if kind == "FunctionProto" and part.domain.startswith(("com.microsoft", "com.ms")):
            raise unsupported("The ONNX model defines a function in one of the runtime's own domains.")


def _messages(message: Any) -> Iterator[Any]:
    """All that it holds, however deep: tensors and nodes also lie in attributes, subgraphs and functions."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(part)
