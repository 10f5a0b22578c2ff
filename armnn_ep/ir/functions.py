"""The functions that an expression can call. `kernels/writing/syntax.py` spells them in OpenCL C."""

from typing import Literal, TypeAlias, get_args

# These have NumPy's names and meanings, so that constant folding can use NumPy's.
Reducer: TypeAlias = Literal["add", "multiply", "maximum", "minimum"]
Predicate: TypeAlias = Literal["less", "less_equal", "equal", "isnan", "isinf"]
Arithmetic: TypeAlias = Literal[
    "subtract", "negative", "absolute", "divide", "fmod", "power", "sqrt", "copysign", "fmin",
    "floor", "ceil", "rint", "trunc", "exp", "expm1", "log", "log1p",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2",
    "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh",
    "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift",
]  # fmt: skip
OpenCLBuiltIn: TypeAlias = Literal[
    "erf", "round", "fma", "mad", "sinpi", "cospi", "popcount",
    "native_divide", "native_exp", "native_exp2", "native_recip",
]  # fmt: skip
Own: TypeAlias = Literal["round_to_half", "shift_down", "exact_quotient", "exact_root"]

Function: TypeAlias = Reducer | Predicate | Arithmetic | OpenCLBuiltIn | Own

PREDICATES = frozenset(get_args(Predicate))
