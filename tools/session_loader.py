"""Runs an export as TensorFlow Serving does: in a C session, with XLA off, without our code.

    echo '{"signature_name": "serving_default", "inputs": {"seed": [0, 1]}}' |
        python tools/session_loader.py serving/demo/1

Each line of input is a request, and each line of output is its response. This is the server's
loader and no more: it says nothing about REST, gRPC, batching or warm-up. It takes the libraries
from the installed tensorflow and tensorflow-text, and must import neither, nor this project.
"""

import contextlib
import ctypes
import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import empty_pb2, unknown_fields

_IS_MACOS = sys.platform == "darwin"
_STRING = 7
_STRING_SIZE = 24  # sizeof(TF_TString)
_DTYPES = {1: "float32", 3: "int32", _STRING: "object", 9: "int64"}
# The tensorflow-text ops that an export may use. The server links each of these.
_TEXT_OPS = ("normalize_ops", "sentencepiece_tokenizer", "whitespace_tokenizer_v2")
_RESULT_TYPES = {
    c_void_p: "NewStatus NewGraph NewBuffer NewSessionOptions LoadSessionFromSavedModel "
    "GraphOperationByName AllocateTensor TensorData StringGetDataPointer LoadLibrary",
    c_char_p: "Message",
    c_int64: "Dim",
    c_size_t: "StringGetSize",
}


class SessionError(Exception):
    """The session refused a model or a request."""


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t))


class _Port(NamedTuple):
    output: _Output
    dtype: int


class _Library:
    """TensorFlow's C API."""

    def __init__(self) -> None:
        file_name = "libtensorflow_cc.2.dylib" if _IS_MACOS else "libtensorflow_cc.so.2"
        path = _find_package_directory("tensorflow") / file_name
        self._library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        self._library["_ZN10tensorflow21DisableXlaCompilationEv"]()
        for result_type, names in _RESULT_TYPES.items():
            for name in names.split():
                getattr(self._library, f"TF_{name}").restype = result_type
        self._status = self.create("NewStatus")
        for name in _TEXT_OPS:
            file_name = f"_{name}.dylib" if _IS_MACOS else f"_{name}.so"
            ops = _find_package_directory("tensorflow_text") / "python" / "ops" / file_name
            self.call_checked("LoadLibrary", bytes(ops))

    def call(self, name: str, *arguments: Any) -> Any:
        return getattr(self._library, f"TF_{name}")(*arguments)

    def create(self, name: str, *arguments: Any) -> c_void_p:
        return c_void_p(self.call(name, *arguments))

    def call_checked(self, name: str, *arguments: Any) -> Any:
        result = self.call(name, *arguments, self._status)
        if self.call("GetCode", self._status):
            raise SessionError(self.call("Message", self._status).decode(errors="replace"))
        return result

    @contextlib.contextmanager
    def allocate_tensor(self, values: Any, dtype: int) -> Iterator[c_void_p]:
        array = np.array(values, _DTYPES[dtype])
        size = array.size * _STRING_SIZE if dtype == _STRING else array.nbytes
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self.create("AllocateTensor", dtype, shape, array.ndim, c_size_t(size))
        strings = self._get_string_pointers(tensor, array.size) if dtype == _STRING else []
        for string, text in zip(strings, array.flat, strict=False):
            encoded = text.encode(errors="surrogateescape")  # Lets a test send invalid bytes.
            self.call("StringInit", string)
            self.call("StringCopy", string, encoded, c_size_t(len(encoded)))
        if dtype != _STRING:
            ctypes.memmove(self.call("TensorData", tensor), array.tobytes(), size)
        try:
            yield tensor
        finally:
            for string in strings:
                self.call("StringDealloc", string)
            self.call("DeleteTensor", tensor)

    def consume_tensor(self, tensor: c_void_p) -> list:
        """Copies a tensor's values and frees it."""
        shape = [self.call("Dim", tensor, axis) for axis in range(self.call("NumDims", tensor))]
        array = np.empty(shape, _DTYPES[self.call("TensorType", tensor)])
        if array.dtype == object:
            for index, string in enumerate(self._get_string_pointers(tensor, array.size)):
                start = self.call("StringGetDataPointer", string)
                size = self.call("StringGetSize", string)
                array.flat[index] = ctypes.string_at(start, size).decode()
        else:
            ctypes.memmove(array.ctypes.data, self.call("TensorData", tensor), array.nbytes)
        self.call("DeleteTensor", tensor)
        return array.tolist()

    def _get_string_pointers(self, tensor: c_void_p, count: int) -> list[c_void_p]:
        start = self.call("TensorData", tensor)
        return [c_void_p(start + index * _STRING_SIZE) for index in range(count)]


class _Session:
    def __init__(self, version_dir: str) -> None:
        self._c = c = _Library()
        self._graph, buffer = c.create("NewGraph"), c.create("NewBuffer")
        tags = (c_char_p * 1)(b"serve")
        arguments = c.create("NewSessionOptions"), None, os.fsencode(version_dir), tags, 1
        self._session = c_void_p(
            c.call_checked("LoadSessionFromSavedModel", *arguments, self._graph, buffer)
        )
        meta_graph = ctypes.cast(buffer, ctypes.POINTER(_Buffer)).contents
        # The numbers here and in `_read_ports` are those of the fields in meta_graph.proto.
        self._signatures = _read_map_entries(
            ctypes.string_at(meta_graph.data, meta_graph.length), 5
        )

    def run(self, signature_name: str, inputs: dict[str, Any]) -> dict[str, list]:
        if signature_name not in self._signatures:
            raise SessionError(f"There is no signature {signature_name!r}.")
        feeds, fetches = (
            self._read_ports(self._signatures[signature_name], field) for field in (1, 2)
        )
        if feeds.keys() != inputs.keys():
            raise SessionError(f"{signature_name} takes {', '.join(sorted(feeds))}.")
        results = (c_void_p * len(fetches))()
        with contextlib.ExitStack() as stack:
            tensors = [
                stack.enter_context(self._c.allocate_tensor(inputs[name], port.dtype))
                for name, port in feeds.items()
            ]
            fed = _make_output_array(feeds), (c_void_p * len(feeds))(*tensors), len(feeds)
            fetched = _make_output_array(fetches), byref(results), len(fetches)
            self._c.call_checked("SessionRun", self._session, None, *fed, *fetched, None, 0, None)
        return {
            name: self._c.consume_tensor(c_void_p(result))
            for name, result in zip(fetches, results, strict=True)
        }

    def _read_ports(self, signature: bytes, field: int) -> dict[str, _Port]:
        ports = {}
        for name, info in _read_map_entries(signature, field).items():
            [tensor_name], [dtype] = _read_field(info, 1), _read_field(info, 2)
            operation_name, index = tensor_name.split(b":")
            operation = self._c.call("GraphOperationByName", self._graph, operation_name)
            ports[name] = _Port(_Output(operation, int(index)), dtype)
        return ports


class LoaderProcess(contextlib.AbstractContextManager):
    """Runs this file in another process, for a caller that may have imported anything.

    `python` chooses the environment, and so the version of TensorFlow's libraries.
    """

    def __init__(self, version_dir: str | Path, python: str = sys.executable) -> None:
        self.seconds = 0.0  # What the last request took inside that process.
        self._process = subprocess.Popen(
            [python, "-I", __file__, version_dir],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, signature_name: str = "serving_default", **inputs: Any) -> dict[str, list]:
        assert self._process.stdin and self._process.stdout
        request = {"signature_name": signature_name, "inputs": inputs}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        response = json.loads(
            self._process.stdout.readline() or '{"error": "The loader has died."}'
        )
        if "error" in response:
            raise SessionError(response["error"])
        self.seconds = response["seconds"]
        return response["outputs"]

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def _find_package_directory(name: str) -> Path:
    """Finds a package without importing it."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise SessionError(f"{name} is not installed for {sys.executable}.")
    return Path(spec.origin).parent


def _make_output_array(ports: dict[str, _Port]) -> ctypes.Array:
    return (_Output * len(ports))(*(port.output for port in ports.values()))


def _read_field(message: bytes, number: int) -> list[Any]:
    """Reads a protocol buffer without its schema, which only importing TensorFlow would give."""
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [field.data for field in fields if field.field_number == number]


def _read_map_entries(message: bytes, number: int) -> dict[str, bytes]:
    return {
        _read_field(entry, 1)[0].decode(): _read_field(entry, 2)[0]
        for entry in _read_field(message, number)
    }


def main() -> None:
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(f"Error: give one version's directory.\n\n{__doc__}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    session = _Session(sys.argv[1])
    assert not {"tensorflow", "tensorflow_text", "keras", "textgan_tf"} & sys.modules.keys()
    for line in sys.stdin:
        request, started = json.loads(line), time.perf_counter()
        try:
            response = {"outputs": session.run(**request), "seconds": time.perf_counter() - started}
        except SessionError as error:
            response = {"error": str(error)}
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main()
