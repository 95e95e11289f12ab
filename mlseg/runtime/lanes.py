"""A vector of sixteen float32 values for kernels, which LLVM maps to whatever SIMD registers the processor has.

Values support `+`, `-` and `*`. Arrays must be contiguous float32; indices are flat, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from mlseg.runtime.jit import Array

LANES = 16
ONE_REGISTER = bool(binding.get_host_cpu_features().get("avx512f"))  # whether a vector fits in one

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FLAGS = ("contract", "nsz")
_LOG2_SERIES = (0.04638537, -0.19626966, 0.4175958, -0.70966283, 1.44196562)


def aligned(shape: tuple[int, ...]) -> Array:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LANES, np.float32)
    return memory[-memory.ctypes.data // 4 % LANES :][:size].reshape(shape)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _operation(result: Any, *kinds: Any, dtype: Any = types.float32) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic from a function of an IR builder and its operands. An array operand arrives as a pointer."""
    array = types.Array

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *operands)

        def typed(*given: Any) -> Any:
            if any(
                kind is array and (it.dtype, it.layout) != (dtype or it.dtype, "C")
                for kind, it in zip(kinds, given, strict=True)
            ):
                return None
            return result(*(it if kind is array else kind for kind, it in zip(kinds, given, strict=True))), lower

        by_arity = (lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c))
        return intrinsic(by_arity[len(kinds) - 1])

    return define


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, LANES), list(order)))


def _splat(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(_VECTOR(ir.Undefined), value, _INT(0))
    return _shuffle(builder, vector, vector, [0] * LANES)


def _maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _address(builder: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), _VECTOR.as_pointer())


splat = _operation(_lanes, types.float32)(_splat)
maximum = _operation(_lanes, _lanes, _lanes)(_maximum)


@_operation(_lanes, types.Array, types.intp)
def load(builder: Any, array: Any, index: Any) -> Any:
    return builder.load(_address(builder, array, index), align=4)


@_operation(_lanes, types.Array, types.intp)
def broadcast(builder: Any, array: Any, index: Any) -> Any:
    """One element in every lane."""
    return _splat(builder, builder.load(builder.gep(array, [index])))


@_operation(types.none, types.Array, types.intp, _lanes)
def store(builder: Any, array: Any, index: Any, vector: Any) -> Any:
    builder.store(vector, _address(builder, array, index), align=4)
    return cgutils.voidptr_t(None)


@_operation(types.none, types.Array, types.intp, dtype=None)
def prefetch(builder: Any, array: Any, index: Any) -> Any:
    """Ask for an element's cache line, which will be read soon. Any type of array and any index are safe."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    address = builder.bitcast(builder.gep(array, [index]), cgutils.voidptr_t)
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [address, _INT(0), _INT(2), _INT(1)])
    return cgutils.voidptr_t(None)


@_operation(_lanes, _lanes, types.float32)
def shift_in(builder: Any, vector: Any, value: Any) -> Any:
    """Move every lane up by one, and put `value` in the first."""
    return _shuffle(builder, vector, _splat(builder, value), [LANES, *range(LANES - 1)])


@_operation(_lanes, _lanes)
def log2(builder: Any, vector: Any) -> Any:
    """Of positive values, to within 0.00002: the exponent's bits, and a polynomial in the mantissa's."""
    integers = ir.VectorType(_INT, LANES)
    bits = builder.sub(builder.bitcast(vector, integers), integers([127 << 23] * LANES))
    mantissa = builder.sitofp(builder.and_(bits, integers([(1 << 23) - 1] * LANES)), _VECTOR)
    fraction, total = builder.fmul(mantissa, _VECTOR([2.0**-23] * LANES)), _VECTOR([_LOG2_SERIES[0]] * LANES)
    exponent = builder.sitofp(builder.ashr(bits, integers([23] * LANES)), _VECTOR)
    for term in [*(_VECTOR([value] * LANES) for value in _LOG2_SERIES[1:]), exponent]:
        total = builder.fadd(builder.fmul(total, fraction, flags=_FLAGS), term, flags=_FLAGS)
    return total


@_operation(types.float32, _lanes)
def largest(builder: Any, vector: Any) -> Any:
    for step in (8, 4, 2, 1):
        vector = _maximum(builder, vector, _shuffle(builder, vector, vector, (i ^ step for i in range(LANES))))
    return builder.extract_element(vector, _INT(0))


@_operation(types.float32, _lanes, types.intp)
def lane(builder: Any, vector: Any, index: Any) -> Any:
    return builder.extract_element(vector, index)


@_operation(types.intp, _lanes, types.float32)
def first_at_least(builder: Any, vector: Any, value: Any) -> Any:
    """The first lane that holds `value` or more; 16 if there is none."""
    mask = builder.bitcast(builder.fcmp_ordered(">=", vector, _splat(builder, value)), ir.IntType(LANES))
    return builder.zext(builder.cttz(mask, cgutils.false_bit), cgutils.intp_t)


@_operation(types.none, types.Array, types.Array, types.intp)
def transpose(builder: Any, source: Any, target: Any, index: Any) -> Any:
    """Write the 16 x 16 block at the start of `source` to `target` at `index`, transposed."""
    offsets = [cgutils.intp_t(row * LANES) for row in range(LANES)]
    rows = [builder.load(_address(builder, source, offset), align=4) for offset in offsets]
    half = LANES // 2
    for _ in range(4):  # each round of interleaving moves one bit of the row number into the column number
        rows = [
            _shuffle(builder, rows[row], rows[row + half], (start + i // 2 + i % 2 * LANES for i in range(LANES)))
            for row in range(half)
            for start in (0, half)
        ]
    for offset, row in zip(offsets, rows, strict=True):
        builder.store(row, _address(builder, target, builder.add(index, offset)), align=4)
    return cgutils.voidptr_t(None)


def _define_operator(function: Any, instruction: str) -> None:
    apply = _operation(_lanes, _lanes, _lanes)(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS))

    @overload(function, jit_options={"forceinline": True})
    def choose(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if a == b == _lanes else None


for _function, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define_operator(_function, _instruction)
