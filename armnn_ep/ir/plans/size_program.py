"""Writes sizes as the Plan's size program."""

from armnn_ep.ir import sizes
from armnn_ep.ir.host.float_bits import INT64_RANGE
from armnn_ep.ir.plans.plan import Instruction, Op, Register
from armnn_ep.ir.sizes import Atom, Given, Operation, Size, Symbol


class SizeProgram:
    def __init__(self) -> None:
        self.registers: dict[Instruction, Register] = {}
        self.guards: dict[Register, str] = {}
        self._atoms: dict[Atom, Register] = {}

    def guard(self, condition: Register, words: str) -> None:
        if condition not in self.guards:
            self.emit(Op.GUARD, condition, len(self.guards))
            self.guards[condition] = words

    def emit(self, op: Op, a: int, b: int = 0) -> Register:
        return self.registers.setdefault(Instruction(op, a, b), len(self.registers))

    def size(self, size: Size) -> Register:
        if isinstance(size, int):
            return self.emit(Op.LITERAL, min(max(size, INT64_RANGE[0]), INT64_RANGE[1]))
        self._define(size.atoms)
        total = None
        for monomial, coefficient in size.terms.items():
            factors = [self._atoms[atom] for atom in monomial]
            term = factors.pop() if coefficient == 1 and factors else self.size(coefficient)
            for factor in factors:
                term = self.emit(Op.MUL, term, factor)
            total = term if total is None else self.emit(Op.ADD, total, term)
        assert total is not None
        return total

    def _define(self, atoms: tuple[Atom, ...]) -> None:
        """Oldest first and without recursion, since a deep network nests its sizes as deeply."""
        missing = [atom for atom in atoms if atom not in self._atoms]
        seen = set(missing)
        for atom in missing:
            operands = atom.operands if isinstance(atom, Operation) else ()
            parts = {p for operand in operands for p in sizes.atoms(operand)} - seen
            missing += [part for part in parts if part not in self._atoms]
            seen |= parts
        for atom in sorted(missing, key=lambda atom: atom.serial):
            self._atoms[atom] = self._register(atom)

    def _register(self, atom: Atom) -> Register:
        if isinstance(atom, Symbol):
            return self.emit(Op[atom.source.kind.upper()], atom.source.input, atom.source.position)
        if isinstance(atom, Given):
            return self.size(atom.hint)
        assert isinstance(atom, Operation), "only sizes known on the host have a register"
        if atom.operator == "opaque":
            return self.size(atom.left)
        return self.emit(Op[atom.operator.upper()], *map(self.size, atom.operands))
