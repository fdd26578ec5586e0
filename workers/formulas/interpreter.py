"""A register machine that evaluates any formula in one kernel. A register holds one value per env slot."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from workers.arrays import Floats, Ints
from workers.compilation import kernel
from workers.formulas.formula import OPERATORS

FUNCTIONS = (np.add, np.multiply, *OPERATORS.values())
"""Indexed by opcode. The operands of these opcodes are register indices."""
LOAD = -1
"""The opcode that copies the feature row `first` into the register `target`."""


class Instruction(NamedTuple):
    """One row of `instructions`. A unary instruction has `second` equal to `first`."""

    opcode: int
    first: int
    second: int
    target: int


@kernel
def execute_instructions(
    instructions: Ints, registers: Floats, result: int, features: Floats, values: Floats
) -> None:
    """Run `instructions` on each step of `features`, and copy the register `result` to `values[step]`."""
    num_slots = registers.shape[1]
    for step in range(len(features)):
        for opcode, first, second, target in instructions:
            if opcode == LOAD:
                for slot in range(num_slots):
                    registers[target, slot] = features[step, first, slot]
            else:
                _apply_function((opcode, registers[first], registers[second], registers[target]))
        for slot in range(num_slots):
            values[step, slot] = registers[result, slot]


@intrinsic  # type: ignore[untyped-decorator]
def _apply_function(typing_context: Any, arguments: Any) -> Any:
    """Compute `target[:] = FUNCTIONS[opcode](first, second)`, generating one loop per function."""

    def lower(context: Any, builder: Any, signature: Any, llvm_arguments: Any) -> Any:
        opcode, *rows = cgutils.unpack_tuple(builder, llvm_arguments[0])
        *operands, target = (context.make_array(arguments[-1])(context, builder, row) for row in rows)
        for function_opcode, function in enumerate(FUNCTIONS):
            function_type = typing_context.resolve_value_type(function)
            call_signature = typing_context.resolve_function_type(
                function_type, [types.float32] * function.nin, {}
            )
            with (
                builder.if_then(builder.icmp_signed("==", opcode, opcode.type(function_opcode))),
                cgutils.for_range(builder, target.nitems) as slot,
            ):
                elements = [
                    builder.load(builder.gep(row.data, [slot.index])) for row in operands[: function.nin]
                ]
                value = context.get_function(function_type, call_signature)(builder, elements)
                value = context.cast(builder, value, call_signature.return_type, types.float32)
                builder.store(value, builder.gep(target.data, [slot.index]))
        return context.get_dummy_value()

    return types.none(arguments), lower
