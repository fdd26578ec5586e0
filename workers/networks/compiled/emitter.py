"""Generation of LLVM IR that operates on float32 vectors."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from workers.networks.compiled.layout import LANES

Value = Any
"""An LLVM value during code generation. Inside a kernel, the corresponding pointer or number."""

LoopBody = Callable[[Value, list[Value]], list[Value]]
"""Maps the loop index and the accumulators to their next values."""

_INDEX_TYPE = ir.IntType(64)
_LANE_TYPE = ir.IntType(32)
_VECTOR_TYPE = ir.VectorType(ir.FloatType(), LANES)
_FLOAT_BYTES = 4


def make_constant(number: float) -> Value:
    """Return a vector with `number` in every lane."""
    return ir.Constant(_VECTOR_TYPE, [float(number)] * LANES)


ZERO = make_constant(0)


class Emitter:
    """Appends instructions to the kernel that is being compiled. Methods are named after instructions."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def to_index(self, number: int | Value) -> Value:
        return _INDEX_TYPE(number) if isinstance(number, int) else number

    def add_index(self, index: int | Value, term: int | Value) -> Value:
        return self.builder.add(self.to_index(index), self.to_index(term))

    def scale_index(self, index: int | Value, factor: int | Value) -> Value:
        return self.builder.mul(self.to_index(index), self.to_index(factor))

    def max_index(self, first: Value, second: Value) -> Value:
        return self.builder.select(self.builder.icmp_signed(">", first, second), first, second)

    def offset_pointer(self, pointer: Value, offset: int | Value, stride: int | Value = 1) -> Value:
        return self.builder.gep(pointer, [self.scale_index(offset, stride)])

    def load_scalar(self, pointer: Value, offset: int | Value = 0) -> Value:
        return self.builder.load(self.offset_pointer(pointer, offset))

    def store_scalar(self, number: Value, pointer: Value) -> None:
        self.builder.store(number, pointer)

    def load_vector(self, pointer: Value, offset: int | Value = 0) -> Value:
        return self.builder.load(self._to_vector_pointer(pointer, offset), align=_FLOAT_BYTES)

    def store_vector(self, vector: Value, pointer: Value, offset: int | Value = 0) -> None:
        self.builder.store(vector, self._to_vector_pointer(pointer, offset), align=_FLOAT_BYTES)

    def load_row(self, pointer: Value, vector_count: int) -> list[Value]:
        return [self.load_vector(pointer, index * LANES) for index in range(vector_count)]

    def store_row(self, vectors: Sequence[Value], pointer: Value) -> None:
        for index, vector in enumerate(vectors):
            self.store_vector(vector, pointer, index * LANES)

    def broadcast(self, number: Value) -> Value:
        vector = self.builder.insert_element(ZERO, number, _LANE_TYPE(0))
        return self.shuffle(vector, vector, [0] * LANES)

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        """Select `lanes` from the concatenation of `first` and `second`."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(_LANE_TYPE, len(lanes))(list(lanes)))

    def add_vectors(self, first: Value, second: Value) -> Value:
        return self.builder.fadd(first, second)

    def multiply_add(self, first: Value, second: Value, addend: Value) -> Value:
        signature = ir.FunctionType(_VECTOR_TYPE, [_VECTOR_TYPE] * 3)
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.fmuladd.v{LANES}f32")
        return self.builder.call(function, [first, second, addend])

    def clamp_min(self, vector: Value, minimum: Value) -> Value:
        """Propagate NaN, as `clamp_max` does, so that divergence is detected."""
        return self.builder.select(self.builder.fcmp_ordered("<", vector, minimum), minimum, vector)

    def clamp_max(self, vector: Value, maximum: Value) -> Value:
        return self.builder.select(self.builder.fcmp_ordered(">", vector, maximum), maximum, vector)

    def sum_lanes(self, vectors: Sequence[Value]) -> Value:
        """Sum all lanes of a power-of-two number of vectors by halving: an order independent of LANES."""
        while len(vectors) > 1:
            half = len(vectors) // 2
            vectors = list(map(self.add_vectors, vectors[:half], vectors[half:]))
        (total,), half = vectors, LANES // 2
        while half:
            lower, upper = (self.shuffle(total, total, range(start, start + half)) for start in (0, half))
            total, half = self.add_vectors(lower, upper), half // 2
        return self.builder.extract_element(total, _LANE_TYPE(0))

    def compute_nonzero_mask(self, vectors: Sequence[Value]) -> Value:
        """Return a 64-bit mask with one bit per lane of `vectors`, set where the lane is nonzero."""
        builder, mask = self.builder, _INDEX_TYPE(0)
        for index, vector in enumerate(vectors):
            bits = builder.bitcast(builder.fcmp_unordered("!=", vector, ZERO), ir.IntType(LANES))
            mask = builder.or_(mask, builder.shl(builder.zext(bits, _INDEX_TYPE), _INDEX_TYPE(index * LANES)))
        return mask

    def transpose(self, vectors: Sequence[Value]) -> list[Value]:
        """Transpose `LANES` vectors. Each round swaps one bit between the row and lane indices."""
        rows, bit = list(vectors), 1
        while bit < LANES:
            lower_lanes = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
            upper_lanes = [lane + bit for lane in lower_lanes]
            rows = [
                self.shuffle(rows[row & ~bit], rows[row | bit], upper_lanes if row & bit else lower_lanes)
                for row in range(LANES)
            ]
            bit *= 2
        return rows

    def find_lowest_bit(self, mask: Value, default: Value | None = None) -> Value:
        """Return the index of the lowest set bit, or `default` if `mask` is 0."""
        index = self.builder.cttz(mask, cgutils.false_bit)
        if default is None:
            return index
        return self.builder.select(self.builder.icmp_signed("==", mask, _INDEX_TYPE(0)), default, index)

    def clear_lowest_bit(self, mask: Value) -> Value:
        return self.builder.and_(mask, self.add_index(mask, -1))

    def fold_range(self, count: Value, initial: Sequence[Value], body: LoopBody) -> list[Value]:
        """Loop over `range(count)`, with the accumulators in registers. `count` must be at least 1."""
        return self._emit_loop(_INDEX_TYPE(0), lambda index: self.add_index(index, 1), count, initial, body)

    def fold_set_bits(self, mask: Value, initial: Sequence[Value], body: LoopBody) -> list[Value]:
        """Loop likewise over the indices of the set bits of `mask`, which must not be 0."""

        def visit_lowest_bit(remaining: Value, accumulators: list[Value]) -> list[Value]:
            return body(self.find_lowest_bit(remaining), accumulators)

        return self._emit_loop(mask, self.clear_lowest_bit, _INDEX_TYPE(0), initial, visit_lowest_bit)

    def specialize(self, number: Value, cases: range, generate: Callable[[int], None]) -> None:
        """Emit one branch per case of the runtime value `number`, in which it is a constant."""
        for case in cases:
            with self.builder.if_then(self.builder.icmp_signed("==", number, _INDEX_TYPE(case))):
                generate(case)

    def _to_vector_pointer(self, pointer: Value, offset: int | Value) -> Value:
        return self.builder.bitcast(self.offset_pointer(pointer, offset), _VECTOR_TYPE.as_pointer())

    def _emit_loop(
        self,
        start: Value,
        increment_counter: Callable[[Value], Value],
        stop: Value,
        initial: Sequence[Value],
        body: LoopBody,
    ) -> list[Value]:
        builder = self.builder
        entry_block = builder.block
        loop_block, exit_block = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop_block)
        builder.position_at_end(loop_block)
        counter, *accumulators = phis = [builder.phi(value.type) for value in (start, *initial)]
        next_counter, results = increment_counter(counter), body(counter, accumulators)
        for phi, entry_value, loop_value in zip(
            phis, [start, *initial], [next_counter, *results], strict=True
        ):
            phi.add_incoming(entry_value, entry_block)
            phi.add_incoming(loop_value, builder.block)
        builder.cbranch(builder.icmp_signed("!=", next_counter, stop), loop_block, exit_block)
        builder.position_at_end(exit_block)
        return results


def tile_intrinsic(generate: Callable[..., None]) -> Callable[..., None]:
    """Make `generate(emitter, *arguments)` callable from kernels, with one tuple of pointers and numbers."""
    return _make_intrinsic(generate, types.none)


def reduction_intrinsic(generate: Callable[..., Value]) -> Callable[..., float]:
    """Do the same for a tile that returns a float32."""
    return _make_intrinsic(generate, types.float32)


def _make_intrinsic(generate: Callable[..., Value], return_type: Any) -> Callable[..., Any]:
    def infer_types(_: Any, arguments: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            result = generate(Emitter(builder), *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value() if return_type is types.none else result

        return return_type(arguments), lower

    return cast(Callable[..., Any], intrinsic(infer_types))


def _infer_pointer_types(_: Any, array: Any, offset: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    if array.layout != "C" or array.dtype not in (types.float32, types.int32, types.uint64):
        raise TypeError(f"Expected a contiguous array of float32, int32 or uint64, not {array}.")
    return types.CPointer(array.dtype)(array, types.int64), lower


get_pointer: Callable[[Any, int], Value] = intrinsic(_infer_pointer_types)
"""In a kernel, return the address of a contiguous array's element by flat index. A slice would cost more."""
