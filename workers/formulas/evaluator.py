"""Compiled evaluation of a formula on the features of a rollout."""

from collections.abc import Iterable
from itertools import count

import numpy as np

from workers.arrays import Floats
from workers.formulas.parsing import parse


class FormulaEvaluator:
    """Maps features [steps, num_features, num_slots] to the formula's values [steps, num_slots]."""

    def __init__(self, text: str, feature_names: Iterable[str]) -> None:
        # Imported here, so that planning a job does not import Numba.
        from workers.formulas.interpreter import FUNCTIONS, LOAD, Instruction, execute_instructions

        formula, registers = parse(text), count()
        instructions: list[Instruction] = []
        self._execute = execute_instructions
        self._constants: dict[int, float] = {}

        def emit(opcode: int, *operands: int) -> int:
            instructions.append(Instruction(opcode, operands[0], operands[-1], result := next(registers)))
            return result

        def add_constant(value: float) -> int:
            self._constants[register := next(registers)] = value
            return register

        rows = {name: row for row, name in enumerate(feature_names) if name in formula.names}
        loaded = {name: emit(LOAD, row) for name, row in rows.items()}
        self._result_register = formula.compute(
            loaded, add_constant, lambda function, *operands: emit(FUNCTIONS.index(function), *operands)
        )
        self._instructions = np.array(instructions, np.int32).reshape(-1, len(Instruction._fields))
        self._last_row = max(rows.values(), default=-1)
        self._registers = np.empty((next(registers), 0), np.float32)

    def __call__(self, features: Floats) -> Floats:
        step_count, feature_count, num_slots = features.shape
        if feature_count <= self._last_row:
            raise ValueError(
                f"The formula reads feature index {self._last_row}, but features has {feature_count} rows."
            )
        if self._registers.shape[1] != num_slots:
            self._registers = np.empty((len(self._registers), num_slots), np.float32)
            with np.errstate(over="ignore"):
                self._registers[list(self._constants)] = np.array([*self._constants.values()])[:, None]
        values = np.empty((step_count, num_slots), np.float32)
        features = np.ascontiguousarray(features, np.float32)
        self._execute(self._instructions, self._registers, self._result_register, features, values)
        return values
