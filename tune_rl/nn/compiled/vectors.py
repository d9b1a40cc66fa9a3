"""CPU operations that numba lacks: runs of floats in vector registers, and prefetching.

numba vectorises a loop by itself, but cannot keep several running sums in registers across one.
These operations can be called only from kernels, and check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, codegen, config, types

# The features that numba compiles for, and keys its cache by.
_CHOSEN = vars(config)["CPU_FEATURES"]
_FEATURES = codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN
# Two registers' worth. LLVM splits a vector into whatever registers the CPU has.
LANES = 32 if "+avx512f" in _FEATURES else 16

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    pass


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)  # type: ignore[no-untyped-call]


_VECTOR = _VectorType(f"float32x{LANES}")


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`definition` gets numba's context and the arguments' types, and says how to emit the code."""
    operation: Callable[..., Any] = extending.intrinsic(definition)
    return operation


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Of the vector at `matrix[row, column]`, which are the first three arguments."""
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    first = cgutils.get_item_pointer(context, builder, signature.args[0], matrix, args[1:3])
    return builder.bitcast(first, _LLVM_VECTOR.as_pointer())


def _has_contiguous_rows(matrix: Any) -> bool:
    return bool((matrix.dtype, matrix.ndim, matrix.layout) == (types.float32, 2, "C"))


@intrinsic
def zeros(typing: Any) -> Any:
    return _VECTOR(), lambda *_: ir.Constant(_LLVM_VECTOR, None)


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_VECTOR(matrix, types.intp, types.intp), emit) if _has_contiguous_rows(matrix) else None


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """`matrix[row, column : column + LANES] = vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args), align=4)

    signature = types.void(matrix, types.intp, types.intp, _VECTOR)
    return (signature, emit) if _has_contiguous_rows(matrix) else None


@intrinsic
def add_scaled(typing: Any, total: Any, scale: Any, vector: Any) -> Any:
    """`total + scale * vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        first = builder.insert_element(_LLVM_VECTOR(None), args[1], ir.IntType(32)(0))
        scales = builder.shuffle_vector(first, first, lane_zero)
        fused = ["contract"]
        return builder.fadd(args[0], builder.fmul(scales, args[2], flags=fused), flags=fused)

    return _VECTOR(_VECTOR, types.float32, _VECTOR), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Starts to bring `array[index]` into the cache. An index past the end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(start, args[1:]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, into L1, as data

    return types.void(array, types.intp), emit
