"""Writes sizes as the Plan's integer program."""

from armnn_ep.ir import sizes
from armnn_ep.ir.plan import Instruction, Op, Register
from armnn_ep.ir.sizes import Atom, Size

_INT64 = -(2**63), 2**63 - 1


class Program:
    def __init__(self) -> None:
        self.registers: dict[Instruction, Register] = {}
        self._atoms: dict[Atom, Register] = {}

    def emit(self, op: Op, a: int, b: int = 0) -> Register:
        return self.registers.setdefault(Instruction(op, a, b), len(self.registers))

    def size(self, size: Size) -> Register:
        if isinstance(size, int):
            return self.emit(Op.LITERAL, min(max(size, _INT64[0]), _INT64[1]))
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
            parts = {p for arg in atom.args for p in sizes.atoms(arg)} - seen
            missing += [part for part in parts if part not in self._atoms]
            seen |= parts
        for atom in sorted(missing, key=lambda atom: atom.serial):
            if atom.op == "symbol":
                self._atoms[atom] = self.emit(Op[atom.args[0].upper()], *atom.args[1:])
            elif atom.op == "sealed":
                self._atoms[atom] = self.size(atom.args[0])
            else:
                self._atoms[atom] = self.emit(Op[atom.op.upper()], *map(self.size, atom.args))
