"""Parse a GGUF file's metadata and memory-map its tensors, validating every value.

`gguf.GGUFReader` trusts every count in a file, so one flipped bit can exhaust memory, and it takes seconds
to parse a vocabulary. This parser checks each count against the number of bytes that remain.
"""

import json
import math
import mmap
import reprlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from gguf import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFValueType

from predictor.directories import get_cache_directory
from predictor.errors import ModelError

MAX_COUNT = 1 << 24  # for any count in the metadata: tokens, positions, layers and so on
MAX_ITEM_COUNT = 1 << 21  # per array; the largest vocabularies have a quarter as many merges
MAX_HEADER_BYTES = 64 << 20
MAX_JSON_BYTES = 128 << 20  # four times the largest tokenizer.json in use
MAX_TENSOR_NAME_CHARACTERS = 80  # longer names are truncated, to keep error messages short
SCALAR_STRUCT_FORMATS: dict[int, str] = {
    GGUFValueType.UINT8: "B",
    GGUFValueType.INT8: "b",
    GGUFValueType.UINT16: "H",
    GGUFValueType.INT16: "h",
    GGUFValueType.UINT32: "I",
    GGUFValueType.INT32: "i",
    GGUFValueType.UINT64: "Q",
    GGUFValueType.INT64: "q",
    GGUFValueType.FLOAT32: "f",
    GGUFValueType.FLOAT64: "d",
    GGUFValueType.BOOL: "?",
}


@dataclass(frozen=True)
class Metadata:
    """Validating accessors for untrusted key-value pairs from a GGUF header or a JSON file.

    Each accessor raises `ModelError` for an invalid value. A key is required unless a `default` is given,
    and a null value counts as missing.
    """

    values: dict[str, Any]

    @classmethod
    def from_json_file(cls, path: Path) -> Self:
        """Read the JSON object in the file at `path`, raising `ModelError` if there is none."""
        try:
            if path.stat().st_size > MAX_JSON_BYTES:
                raise ModelError(f"{path.name} is larger than {MAX_JSON_BYTES >> 20} MiB")
            document = json.loads(path.read_bytes())
        except OSError as error:
            raise ModelError(f"cannot read {path.name}: {error.strerror}") from None
        except ValueError, RecursionError:
            raise ModelError(f"{path.name} is not valid JSON") from None
        if not isinstance(document, dict):
            raise ModelError(f"{path.name} is not a JSON object")
        return cls(document)

    def get[T](self, key: str, value_type: type[T], default: T | None = None) -> T:
        """Return the value of `key`, which must be a `value_type`. An int is accepted as a float."""
        value = self.values.get(key)
        if value is None:
            value = default
        if value is None:
            raise ModelError(f"{key} is missing")
        if value_type is float and type(value) is int and abs(value) < 1 << 64:
            value = float(value)
        if type(value) is not value_type:
            raise ModelError(f"{key} must be of type {value_type.__name__}, but is {reprlib.repr(value)}")
        return value

    def get_list[T](self, key: str, item_type: type[T], default: list[T] | None = None) -> list[T]:
        """Return the value of `key`, which must be a list of `item_type`."""
        items = self.get(key, list, default)
        if not set(map(type, items)) <= {item_type}:
            raise ModelError(f"{key} must contain only items of type {item_type.__name__}")
        return items

    def get_count(self, key: str, default: int | None = None) -> int:
        """Return the value of `key`, which must be an integer from 1 to `MAX_COUNT`."""
        value = self.get(key, int, default)
        if not 0 < value <= MAX_COUNT:
            raise ModelError(f"{key} is out of range: {reprlib.repr(value)} is not from 1 to {MAX_COUNT}")
        return value

    def get_positive_float(self, key: str, default: float | None = None) -> float:
        """Return the value of `key`, which must be a number that stays positive and finite as a float32."""
        value = self.get(key, float, default)
        if not 1e-30 < value < 1e30:
            raise ModelError(f"{key} is out of range: {value} is not between 1e-30 and 1e30")
        return value

    def check_supported(self, key: str, *supported: object, feature: str, required: bool = False) -> None:
        """Raise a `ModelError` that names `feature` unless the value of `key` is one of `supported`.

        A missing key passes the check unless it is `required`.
        """
        value = self.values.get(key)
        if value not in supported and (required or value is not None):
            raise ModelError(f"unsupported {feature}: {key} is {reprlib.repr(value)}")


@dataclass(frozen=True)
class Tensor:
    """A tensor's undecoded bytes in a memory-mapped GGUF file."""

    shape: tuple[int, ...]  # in numpy's order, which is the reverse of the file's
    type: GGMLQuantizationType
    data: np.ndarray  # uint8 [*shape[:-1], bytes per row]


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Prefix `path` to the message of any `ModelError` raised in the block.

    For a GGUF file in the cache directory, the message also says that deleting the file regenerates it.
    """
    try:
        yield
    except ModelError as error:
        is_cached = path.suffix == ".gguf" and path.is_relative_to(get_cache_directory())
        advice = "; delete it, and it will be regenerated" if is_cached else ""
        raise ModelError(f"{path}: {error}{advice}", code=error.code) from None


def read_gguf(path: Path) -> tuple[Metadata, dict[str, Tensor]]:
    """Return the metadata of the GGUF file at `path`, and its tensors by name without the ".weight" suffix.

    Raises:
        ModelError: The file is unreadable, truncated, corrupt or of an unsupported version.
    """
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError("not a GGUF file")
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise ModelError(f"cannot read the file: {error.strerror}") from None
    header = _HeaderReader(data)
    _, version, tensor_count, key_count = header.read_struct("4sIQQ")
    if version not in (2, 3):
        raise ModelError(f"unsupported GGUF version {version}: it must be 2 or 3, little-endian")
    key_values = [header.read_key_value() for _ in range(header.validate_count(key_count))]
    tensor_infos = [header.read_tensor_info() for _ in range(header.validate_count(tensor_count))]
    metadata = Metadata(dict(key_values))

    alignment = metadata.get_count("general.alignment", GGUF_DEFAULT_ALIGNMENT)
    if alignment.bit_count() != 1:
        raise ModelError(f"general.alignment must be a power of two, but is {alignment}")
    data_start = header.position + -header.position % alignment
    tensors, previous_end = {}, 0
    for offset, name, shape, type_code in sorted(tensor_infos):
        if offset < previous_end or offset % alignment:
            raise ModelError(f"tensor {name!r} overlaps another tensor or is misaligned")
        tensors[name] = _map_tensor(data, data_start + offset, name, shape, type_code)
        previous_end = offset + tensors[name].data.size
    if len(tensors) < len(tensor_infos) or len(metadata.values) < len(key_values):
        raise ModelError("the file has a duplicate tensor name or metadata key")
    return metadata, tensors


def _map_tensor(data: mmap.mmap, offset: int, name: str, shape: tuple[int, ...], type_code: int) -> Tensor:
    """Return a view of the tensor at byte `offset` of `data`, after validating its type, shape and size."""
    if type_code not in GGML_QUANT_SIZES:
        raise ModelError(f"unsupported type {type_code} of tensor {name!r}")
    tensor_type = GGMLQuantizationType(type_code)
    block_size, block_bytes = GGML_QUANT_SIZES[tensor_type]
    if 0 in shape or shape[-1] % block_size:
        raise ModelError(f"tensor {name!r} cannot have shape {shape} with type {tensor_type.name}")
    byte_shape = (*shape[:-1], shape[-1] // block_size * block_bytes)
    if offset + math.prod(byte_shape) > len(data):
        raise ModelError(f"truncated or corrupt: tensor {name!r} extends past the end of the file")
    return Tensor(shape, tensor_type, np.ndarray(byte_shape, np.uint8, data, offset))


class _HeaderReader:
    """A sequential, bounds-checked reader of a GGUF header. An out-of-bounds read raises `ModelError`."""

    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        self.position = 0
        self.end = min(len(data), MAX_HEADER_BYTES)

    def validate_count(self, item_count: int) -> int:
        """Return `item_count` if it exceeds neither `MAX_ITEM_COUNT` nor the number of remaining bytes."""
        if item_count > min(MAX_ITEM_COUNT, self.end - self.position):
            raise ModelError(f"truncated or corrupt: the header declares {item_count} items")
        return item_count

    def read_bytes(self, byte_count: int) -> bytes:
        start = self.position
        self.position += byte_count
        if self.position > self.end:
            raise ModelError(f"truncated or corrupt: the header extends past byte {self.end}")
        return self.data[start : self.position]

    def read_struct(self, struct_format: str) -> tuple[Any, ...]:
        """Read the little-endian values that `struct_format` describes in the `struct` module's notation."""
        return struct.unpack(f"<{struct_format}", self.read_bytes(struct.calcsize(f"<{struct_format}")))

    def read_string(self) -> str:
        """Read a UTF-8 string that is prefixed with its 64-bit byte count."""
        try:
            return self.read_bytes(int.from_bytes(self.read_bytes(8), "little")).decode()
        except UnicodeDecodeError:
            raise ModelError("corrupt: a string in the header is not UTF-8") from None

    def read_key_value(self) -> tuple[str, Any]:
        """Read one metadata entry as (key, value). The value is a scalar, a string or a list of either."""
        key = self.read_string()
        (value_type,) = self.read_struct("I")
        if value_type in SCALAR_STRUCT_FORMATS:
            return key, self.read_struct(SCALAR_STRUCT_FORMATS[value_type])[0]
        if value_type == GGUFValueType.STRING:
            return key, self.read_string()
        if value_type == GGUFValueType.ARRAY:
            value_type, item_count = self.read_struct("IQ")
            self.validate_count(item_count)
            if value_type in SCALAR_STRUCT_FORMATS:
                return key, list(self.read_struct(f"{item_count}{SCALAR_STRUCT_FORMATS[value_type]}"))
            if value_type == GGUFValueType.STRING:
                return key, [self.read_string() for _ in range(item_count)]
        raise ModelError(f"corrupt: a metadata value has the unknown type {value_type}")

    def read_tensor_info(self) -> tuple[int, str, tuple[int, ...], int]:
        """Read one tensor's header entry as (offset in the data section, name, shape, type code)."""
        name = self.read_string().removesuffix(".weight")[:MAX_TENSOR_NAME_CHARACTERS]
        (rank,) = self.read_struct("I")
        if not 1 <= rank <= 4:
            raise ModelError(f"corrupt: tensor {name!r} has {rank} dimensions, but must have 1 to 4")
        *dimensions, type_code, offset = self.read_struct(f"{rank}QIQ")
        return offset, name, tuple(reversed(dimensions)), type_code
