"""The one way to compile a hot loop, and the machine operations that loops share.

Numba's cache does not notice a change to a helper or a constant in another file. So every kernel also depends on this
file's time, which an upgrade renews. After editing something that kernels share, touch this file.
"""

import logging
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from zgeno.arrays import Array as Array
from zgeno.arrays import offsets_from as offsets_from

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts within kernels. Numba mixes them freely with `int`, which a type checker would not allow of NumPy's own.
int64: Any = np.int64
uint64: Any = np.uint64
uint32: Any = np.uint32

log = logging.getLogger(__name__)


class _SharedCache(FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = self._cache_file._source_stamp, int(os.stat(__file__).st_mtime)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Machine code needs only Numba's runtime and not its compiler's slow tables, unless it hashes text."""
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Numba numbers files without a lock, so two processes could save two signatures under one number."""
        import locket

        with suppress(OSError), locket.lock_file(os.path.join(self.cache_path, "lock")):
            super().save_overload(signature, compiled)


def _compile(function: Function, **options: Any) -> Function:
    options.update(nogil=True, error_model="numpy")
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder that Numba may write its cache to
        compiled._cache = _SharedCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and release the GIL. Indices are not checked."""
    return _compile(function)


def bare_kernel(function: Function) -> Function:
    """A kernel that makes no arrays. It counts no references to them, which in a call for each value would dominate."""
    return _compile(function, _nrt=False)


def summing_kernel(function: Function) -> Function:
    """A kernel whose floating-point sums may be reordered and fused, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})


class _CompilationNote(event.Listener):
    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("zgeno."):
            self.said = True
            log.info("Compiling kernels for this job, once on this machine.")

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
        vector = ir.VectorType(context.get_data_type(target.dtype), 16)
        sums, terms = (
            builder.bitcast(
                _address(context, builder, kind, array, builder.mul(index, index.type(16))), vector.as_pointer()
            )
            for kind, array, index in ((target, *args[:2]), (source, *args[2:4]))
        )
        scaled = builder.fmul(builder.load(terms, align=4), _repeated(builder, args[4], vector), flags=["contract"])
        builder.store(builder.fadd(builder.load(sums, align=4), scaled, flags=["contract"]), sums, align=4)

    return types.void(target, types.int64, source, types.int64, target.dtype), generate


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


# Sixteen unsigned 32-bit integers as one value. LLVM uses whatever vector registers the processor has.
WIDTH = 16
_INT32 = ir.IntType(32)
_VECTOR, _MASK = ir.VectorType(_INT32, WIDTH), ir.VectorType(ir.IntType(1), WIDTH)


class _Sixteen(types.Type):
    pass


_sixteen = _Sixteen("sixteen")
register_model(_Sixteen)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _vectors(context: Any, builder: Any, kinds: Any, args: Any) -> list[Any]:
    """Operands as vectors, where an integer stands for sixteen of itself."""
    return [
        value if kind == _sixteen else _repeated(builder, context.cast(builder, value, kind, types.uint32), _VECTOR)
        for kind, value in zip(kinds, args, strict=True)
    ]


def _define(operation: Any, generate: Callable[[Any, Any, Any], Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return generate(builder, *_vectors(context, builder, signature.args, args))

    type_callable(operation)(lambda _: lambda left, right: _sixteen if _sixteen in (left, right) else None)
    for kinds in (_Sixteen, _Sixteen), (_Sixteen, types.Integer), (types.Integer, _Sixteen):
        lower_builtin(operation, *kinds)(lower)


def _divide(builder: Any, left: Any, right: Any) -> Any:
    # Processors divide only floats as vectors. Doubles give every quotient of 32-bit integers exactly.
    doubles = ir.VectorType(ir.DoubleType(), WIDTH)
    return builder.fptoui(builder.fdiv(builder.uitofp(left, doubles), builder.uitofp(right, doubles)), _VECTOR)


_define(operator.add, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.sub)
_define(operator.mul, ir.IRBuilder.mul)
_define(operator.floordiv, _divide)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.lshift, ir.IRBuilder.shl)
_define(operator.rshift, ir.IRBuilder.lshr)
# A comparison gives a *mask*: all ones where it holds, and 0 elsewhere.
_define(operator.lt, lambda builder, left, right: builder.sext(builder.icmp_unsigned("<", left, right), _VECTOR))
_define(operator.gt, lambda builder, left, right: builder.sext(builder.icmp_unsigned(">", left, right), _VECTOR))


def _flags(builder: Any, mask: Any) -> Any:
    return builder.icmp_signed("<", mask, _VECTOR(None))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _has_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


@intrinsic
def numbered_16(_: Any) -> Any:
    """The integers from 0 to 15."""
    return _sixteen(), lambda *_: _VECTOR(list(range(WIDTH)))


@intrinsic
def where_16(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """As `np.where`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_flags(builder, args[0]), *_vectors(context, builder, signature.args[1:], args[1:]))

    return _sixteen(mask, chosen, other), generate


@intrinsic
def count_ones_16(_: Any, items: Any) -> Any:
    """The number of set bits in each item."""
    return _sixteen(items), lambda context, builder, _, args: _call(builder, "llvm.ctpop.v16i32", _VECTOR, args[0])


@intrinsic
def count_16(_: Any, mask: Any) -> Any:
    """In how many places a mask is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(builder.zext(builder.bitcast(_flags(builder, args[0]), ir.IntType(WIDTH)), ir.IntType(64)))

    return types.int64(mask), generate


@intrinsic
def load_16(_: Any, array: Any, start: Any) -> Any:
    """Sixteen items of a contiguous array of integers of up to 32 bits. The caller makes sure that they exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        items = builder.load(builder.bitcast(_address(context, builder, array, *args), stored.as_pointer()), align=1)
        return builder.zext(items, _VECTOR)

    return _sixteen(array, types.int64), generate


@intrinsic
def store_16(_: Any, array: Any, start: Any, items: Any) -> Any:
    """The inverse of `load_16`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        pointer = builder.bitcast(_address(context, builder, array, *args[:2]), stored.as_pointer())
        builder.store(builder.trunc(args[2], stored), pointer, align=1)

    return types.void(array, types.int64, items), generate


@intrinsic
def gather_16(_: Any, array: Any, start: Any, indices: Any) -> Any:
    """The items at `start + indices` of a contiguous array of 32-bit integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, items = _address(context, builder, array, *args[:2]), _VECTOR(None)
        # Separate loads are as fast as x86's gather at its best, and far faster than at its worst.
        for place in map(_INT32, range(WIDTH)):
            index = builder.zext(builder.extract_element(args[2], place), ir.IntType(64))
            items = builder.insert_element(items, builder.load(builder.gep(first, [index])), place)
        return items

    return _sixteen(array, types.int64, indices), generate


@intrinsic
def expand_16(_: Any, items: Any, mask: Any) -> Any:
    """The first items, spread in order over the places where a mask is set. The other places hold anything."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags, spread = _flags(builder, args[1]), _VECTOR(None)
        if _has_avx512(context):
            return _call(builder, "llvm.x86.avx512.mask.expand.v16i32", _VECTOR, args[0], spread, flags)
        memory, taken = cgutils.alloca_once(builder, _INT32, WIDTH), _INT32(0)
        builder.store(args[0], builder.bitcast(memory, _VECTOR.as_pointer()), align=4)
        for place in map(_INT32, range(WIDTH)):
            spread = builder.insert_element(spread, builder.load(builder.gep(memory, [taken])), place)
            taken = builder.sub(taken, builder.extract_element(args[1], place))
        return spread

    return _sixteen(items, mask), generate


@intrinsic
def compress_16(_: Any, items: Any, mask: Any) -> Any:
    """The inverse of `expand_16`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if _has_avx512(context):
            flags = _flags(builder, args[1])
            return _call(builder, "llvm.x86.avx512.mask.compress.v16i32", _VECTOR, args[0], _VECTOR(None), flags)
        memory, taken = cgutils.alloca_once(builder, _INT32, WIDTH), _INT32(0)
        for place in map(_INT32, range(WIDTH)):
            builder.store(builder.extract_element(args[0], place), builder.gep(memory, [taken]))
            taken = builder.sub(taken, builder.extract_element(args[1], place))
        return builder.load(builder.bitcast(memory, _VECTOR.as_pointer()), align=4)

    return _sixteen(items, mask), generate
