"""Reads a joblib file as plain containers, arrays and `Saved` objects."""

import io
import pickle
import re
import struct
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from tiltcert.surrogates.joblib_files import saved_arrays
from tiltcert.surrogates.joblib_files.saved_objects import Name, Saved
from tiltcert.surrogates.loaded import unsupported

_MADE_AT_ONCE: dict[str, Callable[..., Any]] = {
    "builtins.slice": slice,
    "builtins.range": range,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    **dict.fromkeys(("builtins.bytes", "builtins.bytearray"), lambda content=b"": bytes(memoryview(content))),
    # How protocol 2, which joblib 1.4 uses inside arrays of objects, spells bytes.
    "_codecs.encode": lambda text, _latin1: str.encode(text, "latin1"),
    "collections.OrderedDict": lambda *_: {},
    "collections.defaultdict": lambda *_: {},
    "sklearn.Bunch": lambda *_: {},
    "numpy.scalar": lambda kind, content: saved_arrays.array(content, kind, (), fortran=False)[()],
    "numpy._frombuffer": lambda content, kind, shape, order: saved_arrays.array(
        content, kind, shape, fortran=order == "F"
    ),
}
# The calls that fitted models ask for. They are recorded and not made; any other is refused all the same,
# because a file that asks for one is not an ordinary model.
_RECORDED_CALLS = re.compile(
    r"""numpy\.(dtype|_reconstruct|_mareconstruct|__randomstate_ctor|__generator_ctor|__bit_generator_ctor)
    |numpy\.__pyx_unpickle_SeedSequence
    |sklearn\.(Tree|newObj)
    |(sklearn|_loss)\.(__pyx_unpickle_)?Cy[A-Za-z]+
    |functools\.partial
    |pandas\.(_new_Index|__pyx_unpickle_NDArrayBacked|StringDtype)
    |pyarrow\.(_restore_array|py_buffer|type_for_alias|chunked_array)""",
    re.VERBOSE,
)
_REFUSED_OPCODES = b"".join(
    getattr(pickle, name)
    for name in ("EXT1", "EXT2", "EXT4", "INST", "OBJ", "NEWOBJ_EX", "PERSID", "BINPERSID", "NEXT_BUFFER")
)


def read_pickle(data: bytes) -> Any:
    if not data.startswith(pickle.PROTO):
        raise ValueError("it does not start as a joblib file does")
    return _Reader(io.BytesIO(data)).load()


def _is_ordinary_call(callee: str, arguments: Any) -> bool:
    if callee == "builtins.getattr":  # a discrete distribution of a random search keeps its own bound methods
        return isinstance(arguments[0], Saved) and arguments[0].of.package == "scipy"
    return callee in _MADE_AT_ONCE or bool(_RECORDED_CALLS.fullmatch(callee))


class _Memo(dict[int, Any]):
    """A pickle remembers an array before it describes it; later references must get the finished one."""

    def __init__(self) -> None:
        self.finished: dict[Saved, Any] = {}

    def __getitem__(self, index: int) -> Any:
        value = super().__getitem__(index)
        return self.finished.get(value, value) if isinstance(value, Saved) else value


class _Reader(pickle._Unpickler):
    """The pure-Python unpickler, with every opcode that imports, calls or sets state replaced."""

    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._stream = stream
        self.memo: _Memo = _Memo()

    def find_class(self, module: str, name: str) -> Name:
        return Name.checked(module, name)

    def _call(self) -> None:
        callee, arguments = self.stack[-2:]
        if isinstance(callee, Name) and not _is_ordinary_call(str(callee), arguments):
            raise unsupported(f"The file asks to call {callee}, which the service will not run.")
        self._new()

    def _new(self) -> None:
        arguments = self.stack.pop()
        of = self.stack.pop()
        if not isinstance(of, Name) or not isinstance(arguments, tuple):
            raise ValueError("it calls something that is not a class")
        make = _MADE_AT_ONCE.get(str(of))
        self.stack.append(make(*arguments) if make else Saved(of, arguments))

    def _build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, dict):
            return
        if not isinstance(target, Saved):
            raise ValueError("it sets state on something that is not an object")
        target.state = state
        if (finished := self._finish(target)) is not target:
            self.stack[-1] = self.memo.finished[target] = finished

    def _finish(self, saved: Saved) -> Any:
        match str(saved.of):
            case "numpy.dtype":
                return saved_arrays.dtype(saved.arguments[0], saved.state)
            case "numpy._reconstruct":
                _version, shape, kind, fortran, content = saved.state
                return saved_arrays.array(content, kind, shape, fortran=fortran)
            case "joblib.NumpyArrayWrapper":
                return self._array_after(saved)
        return saved

    def _array_after(self, wrapper: Saved) -> np.ndarray:
        """joblib writes an array's content straight after its description: raw, or as a second pickle."""
        kind = wrapper["dtype"]
        shape = wrapper["shape"]
        if kind.hasobject:
            if not isinstance(nested := _Reader(self._stream).load(), np.ndarray):
                raise ValueError("an array of objects is not an array")
            return nested
        if wrapper.get("numpy_array_alignment_bytes"):
            self._stream.read(self._stream.read(1)[0])
        content = self._stream.read(saved_arrays.size(shape) * kind.itemsize)
        return saved_arrays.array(content, kind, shape, fortran=wrapper["order"] == "F")

    def _bytearray(self) -> None:
        # The standard one allocates the stated length before it sees whether the file is that long.
        self.stack.append(self.read(*struct.unpack("<Q", self.read(8))))

    def _refuse(self) -> None:
        raise ValueError("it uses a pickle instruction that no fitted model needs")

    dispatch: ClassVar[dict[int, Any]] = {
        **pickle._Unpickler.dispatch,
        **dict.fromkeys(_REFUSED_OPCODES, _refuse),
        pickle.REDUCE[0]: _call,
        pickle.NEWOBJ[0]: _new,
        pickle.BUILD[0]: _build,
        pickle.BYTEARRAY8[0]: _bytearray,
    }
