"""The one way to compile a hot loop, and the machine operations that loops share.

Numba's cache does not notice an edit to a helper in another file. So a kernel calls only helpers from its
own file and from this one; after changing this file, delete the `__pycache__` folders.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Casts within kernels. Numba mixes them freely with `int`, which a type checker would not allow of NumPy's own.
int64: Any = np.int64
uint64: Any = np.uint64
uint32: Any = np.uint32

log = logging.getLogger(__name__)


def _compile(function: Function, **options: Any) -> Function:
    options.update(nogil=True, error_model="numpy")
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder that Numba may write its cache to
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL. Indices are not checked."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose floating-point sums may be reordered and fused, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})


class _CompilationNote(event.Listener):
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("zgeno."):
            self.said = True
            log.info("Compiling kernels for this machine. Later runs start at once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNote())


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""
    return types.int64(types.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def lowest_one(_: Any, word: Any) -> Any:
    """The index of the lowest set bit of a 64-bit word, or 64 if there is none."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic
def bit_length(_: Any, value: Any) -> Any:
    """As `int.bit_length`, for a value that is not negative."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@intrinsic
def without_lowest_one(_: Any, word: Any) -> Any:
    """A 64-bit word with its lowest set bit cleared."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(args[0], builder.sub(args[0], args[0].type(1)))

    return types.uint64(types.uint64), generate


@intrinsic
def deposit(_: Any, bits: Any, mask: Any) -> Any:
    """Spread the low bits of `bits`, in order, over the set bits of `mask`: x86's PDEP, or a loop elsewhere."""

    def one_by_one(bits: Any, mask: Any) -> Any:
        spread = uint64(0)
        while mask:
            rest = without_lowest_one(mask)
            spread, bits, mask = spread | (mask ^ rest) * (bits & uint64(1)), bits >> uint64(1), rest
        return spread

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+bmi2" not in context.codegen().magic_tuple()[2]:
            return context.compile_internal(builder, one_by_one, signature, args)
        kind = ir.FunctionType(args[0].type, [args[0].type] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.bmi.pdep.64"), args)

    return types.uint64(types.uint64, types.uint64), generate


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


@intrinsic
def match_64(_: Any, array: Any, start: Any, pattern: Any) -> Any:
    """Compare 64 items of a contiguous integer array at once: bit i says if item `start + i` matches.

    `pattern` is one value or an array of 64. The caller makes sure that the 64 items exist.
    """
    is_array = isinstance(pattern, types.Array)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(array.dtype), 64)

        def load(kind: Any, source: Any, index: Any) -> Any:
            pointer = builder.bitcast(_address(context, builder, kind, source, index), vector.as_pointer())
            return builder.load(pointer, align=1)

        wanted = load(pattern, args[2], args[1].type(0)) if is_array else _repeated(builder, args[2], vector)
        return builder.bitcast(builder.icmp_unsigned("==", load(array, args[0], args[1]), wanted), ir.IntType(64))

    return types.uint64(array, types.int64, pattern if is_array else array.dtype), generate


@intrinsic
def load_word(_: Any, data: Any, start: Any) -> Any:
    """Eight bytes of a contiguous byte array, from any position, as a little-endian word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, data, *args), ir.IntType(64).as_pointer())
        return builder.load(pointer, align=1)

    return types.uint64(data, types.int64), generate


@intrinsic
def store_word(_: Any, data: Any, start: Any, word: Any) -> Any:
    """The inverse of `load_word`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, data, *args[:2]), ir.IntType(64).as_pointer())
        builder.store(args[2], pointer, align=1)

    return types.void(data, types.int64, types.uint64), generate


@intrinsic
def bits_of_float(_: Any, value: Any) -> Any:
    """A number rounded to float32, as the int32 of the same bits."""
    return types.int32(types.float32), lambda context, builder, _, args: builder.bitcast(args[0], ir.IntType(32))


@intrinsic
def float_of_bits(_: Any, bits: Any) -> Any:
    """The inverse of `bits_of_float`."""
    return types.float32(types.int32), lambda context, builder, _, args: builder.bitcast(args[0], ir.FloatType())


@intrinsic
def move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy `count` items between contiguous arrays of one type. The ranges may overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        destination = _address(context, builder, target, args[0], args[1])
        origin = _address(context, builder, source, args[2], args[3])
        cgutils.raw_memmove(builder, destination, origin, args[4], target.dtype.bitwidth // 8)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@intrinsic
def add_scaled_16(_: Any, target: Any, to: Any, source: Any, row: Any, factor: Any) -> Any:
    """`target[to] += factor * source[row]` for contiguous float64 matrices of 16 columns, as vector operations."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 16)
        sums, terms = (
            builder.bitcast(
                _address(context, builder, kind, array, builder.mul(index, index.type(16))), vector.as_pointer()
            )
            for kind, array, index in ((target, *args[:2]), (source, *args[2:4]))
        )
        scaled = builder.fmul(builder.load(terms, align=8), _repeated(builder, args[4], vector), flags=["contract"])
        builder.store(builder.fadd(builder.load(sums, align=8), scaled, flags=["contract"]), sums, align=8)

    return types.void(target, types.int64, source, types.int64, types.float64), generate


@kernel
def matches(array: Array, start: int, stop: int, value: int) -> np.uint64:
    """Bit i is set if `start + i < stop` and that item equals `value`, for i below 64."""
    if start + 64 <= stop:
        return uint64(match_64(array, start, value))
    if start + 64 <= array.size:
        return uint64(match_64(array, start, value) & low_bits(stop - start))
    found = uint64(0)
    for i in range(stop - start):
        found |= uint64(array[start + i] == value) << uint64(i)
    return found


@kernel
def low_bits(count: int) -> np.uint64:
    """A word with its lowest `count` bits set; all of them from 64 on."""
    return ~uint64(0) if count >= 64 else (uint64(1) << uint64(count)) - uint64(1)


@kernel
def bit(index: int) -> np.uint64:
    """The bit that stands for `index` within its 64-bit word."""
    return uint64(1) << uint64(index & 63)


def offsets_from(lengths: Array) -> Array:
    """Where each of several adjacent runs starts, followed by where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def gather_runs(items: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """Copy the runs `items[start:stop]` end to end, and return them with their offsets."""
    offsets = offsets_from(stops - starts)
    gathered = np.empty(offsets[-1], items.dtype)
    _copy_runs(items, np.ascontiguousarray(starts, np.int64), offsets, gathered)
    return gathered, offsets


@kernel
def _copy_runs(items: Array, starts: Array, offsets: Array, gathered: Array) -> None:
    for run in range(starts.size):
        move(gathered, offsets[run], items, starts[run], offsets[run + 1] - offsets[run])
