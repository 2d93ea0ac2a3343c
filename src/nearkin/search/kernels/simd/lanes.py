"""Lanes: a small array of fixed shape that lives in vector registers.

Its shape is (height, count), and it broadcasts like a NumPy array, so one piece of code serves
one query or a tile of them. A scalar takes the type of the lanes that it meets. Everything here
is plain LLVM vector code, which runs on any CPU, and never fuses or reorders arithmetic.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from nearkin.search.kernels.jit import primitive
from nearkin.search.kernels.simd.spans import access, advanced, call_llvm

Lanes: TypeAlias = Any
_I32 = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int, height: int = 1) -> None:
        self.dtype, self.count, self.height = dtype, count, height
        super().__init__(f"Lanes({dtype}, {count}, {height})")

    def of(self, dtype: Any) -> "LanesType":
        return LanesType(dtype, self.count, self.height)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        super().__init__(manager, kind, ir.ArrayType(vector, kind.height))


def shuffle(builder: Any, vector: Any, lanes: Any, second: Any = None) -> Any:
    """Emit the vector of the given lanes of `vector`, then of `second`."""
    lanes = list(lanes)
    return builder.shuffle_vector(vector, second or vector, ir.VectorType(_I32, len(lanes))(lanes))


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _I32(0))
    return shuffle(builder, one, [0] * count)


def _rows(builder: Any, value: Any) -> list[Any]:
    return list(cgutils.unpack_tuple(builder, value, value.type.count))


def _vector_type(context: Any, kind: LanesType) -> Any:
    return context.get_value_type(kind).element


def _suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def same_typed(builder: Any, name: str, *values: Any) -> Any:
    """Emit an LLVM intrinsic whose result has the type of its first argument."""
    return call_llvm(builder, f"llvm.{name}.{_suffix(values[0].type)}", values[0].type, values)


def _common(kinds: Any) -> Any:
    """The type that these broadcast to. Masks have a say in the shape alone."""
    lanes = [kind for kind in kinds if isinstance(kind, LanesType)]
    if not lanes:
        numbers = [types.unliteral(kind) for kind in kinds if not isinstance(kind, types.Boolean)]
        return max(numbers, key=lambda kind: (isinstance(kind, types.Float), kind.bitwidth))
    dtype = next((x.dtype for x in lanes if x.dtype != types.boolean), types.boolean)
    return LanesType(dtype, max(x.count for x in lanes), max(x.height for x in lanes))


def broadcast(context: Any, builder: Any, kind: Any, value: Any, shape: LanesType) -> list[Any]:
    """Emit the rows of `value`, stretched to `shape`."""
    if not isinstance(kind, LanesType):
        scalar = context.cast(builder, value, kind, shape.dtype)
        return [_repeat(builder, scalar, shape.count)] * shape.height
    rows = _rows(builder, value)
    if kind.count == 1:
        rows = [shuffle(builder, row, [0] * shape.count) for row in rows]
    return rows * (shape.height // kind.height)


def elementwise(emit: Callable[..., Any], key: Any = None, result: Any = None) -> Any:
    """Make a primitive of emit(builder, dtype, *vectors). Without `key`, it takes scalars too."""

    def typer(*kinds: Any) -> Any:
        if key and not any(isinstance(kind, LanesType) for kind in kinds):
            return None
        return _common(kinds).of(result) if result else _common(kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common, given = _common(signature.args), zip(signature.args, values, strict=True)
        if not isinstance(common, LanesType):
            scalars = (
                v if k == types.boolean else context.cast(builder, v, k, common) for k, v in given
            )
            return emit(builder, common, *scalars)
        rows = zip(*(broadcast(context, builder, k, v, common) for k, v in given), strict=True)
        return cgutils.pack_array(builder, [emit(builder, common.dtype, *row) for row in rows])

    pairs = [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]
    return primitive(typer, key, *([*pairs, (LanesType,)] if key else []))(lower)


def _arithmetic(for_floats: str, for_signed: str, for_unsigned: str = "") -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, *values: Any) -> Any:
        for_integers = for_signed if getattr(dtype, "signed", True) else for_unsigned or for_signed
        name = for_floats if isinstance(dtype, types.Float) else for_integers
        return getattr(builder, name)(*values)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        if isinstance(dtype, types.Float):
            return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(
                symbol, a, b
            )
        return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)

    return emit


def _extreme(symbol: str) -> Callable[..., Any]:
    """The first value if it wins the comparison, else the second, so a NaN there stays."""
    compare = _comparison(symbol)
    return lambda builder, dtype, a, b: builder.select(compare(builder, dtype, a, b), a, b)


def _named(name: str) -> Callable[..., Any]:
    return lambda builder, dtype, *values: same_typed(builder, name, *values)


_add = _arithmetic("fadd", "add")
for _key, _emit in {
    operator.add: _add,
    operator.iadd: _add,
    operator.sub: _arithmetic("fsub", "sub"),
    operator.mul: _arithmetic("fmul", "mul"),
    operator.truediv: _arithmetic("fdiv", ""),
    operator.neg: _arithmetic("fneg", "neg"),
    operator.and_: _arithmetic("", "and_"),
    operator.or_: _arithmetic("", "or_"),
    operator.xor: _arithmetic("", "xor"),
    operator.lshift: _arithmetic("", "shl"),
    operator.rshift: _arithmetic("", "ashr", "lshr"),
    abs: _named("fabs"),
}.items():
    elementwise(_emit, _key)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    elementwise(_comparison(_symbol), getattr(operator, _name), types.boolean)

minimum, maximum = elementwise(_extreme("<")), elementwise(_extreme(">"))
where = elementwise(lambda builder, dtype, mask, a, b: builder.select(mask, a, b))
sqrt, rint, popcount = (elementwise(_named(name)) for name in ("sqrt", "rint", "ctpop"))
fused = elementwise(_named("fmuladd"))  # a * b + c, in one step where the CPU has it: filters only.
excess = elementwise(_named("usub.sat"))  # max(a - b, 0) of unsigned lanes.


def _reduction(combine: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = signature.return_type
        vector = reduce(lambda a, b: combine(builder, dtype, a, b), _rows(builder, values[0]))
        while (half := vector.type.count // 2) > 0:
            low, high = (shuffle(builder, vector, range(at, at + half)) for at in (0, half))
            vector = combine(builder, dtype, low, high)
        return builder.extract_element(vector, _I32(0))

    return primitive(lambda lanes: lanes.dtype)(lower)


# Each folds the upper half onto the lower until one lane is left. Exact sums rely on that order.
total, least, greatest = map(_reduction, (_add, _extreme("<"), _extreme(">")))


@primitive(lambda value, dtype, count: LanesType(dtype.instance_type, count.literal_value))
def full(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """full(value, dtype, count)."""
    rows = broadcast(context, builder, signature.args[0], values[0], signature.return_type)
    return cgutils.pack_array(builder, rows)


@primitive(lambda dtype, count: LanesType(dtype.instance_type, count.literal_value))
def lane_numbers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """lane_numbers(dtype, count): 0, 1, 2 and so on."""
    vector = _vector_type(context, signature.return_type)
    return cgutils.pack_array(builder, [vector(list(range(vector.count)))])


@primitive(lambda span, count, *valid: LanesType(span.dtype, count.literal_value))
def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """load(span, count[, valid]): lanes from `valid` on are zero, and their memory is not read."""
    vector = _vector_type(context, signature.return_type)
    address = access(builder, values[0], values[2] if len(values) > 2 else vector.count, vector)
    if len(values) == 2:
        return cgutils.pack_array(builder, [builder.load(address, align=1)])
    numbers = ir.VectorType(_I32, vector.count)(list(range(vector.count)))
    valid = _repeat(builder, builder.trunc(values[2], _I32), vector.count)
    arguments = [address, _I32(1), builder.icmp_signed("<", numbers, valid), vector(None)]
    name = f"llvm.masked.load.{_suffix(vector)}.p0"
    return cgutils.pack_array(builder, [call_llvm(builder, name, vector, arguments)])


@primitive(lambda spans, at: LanesType(spans.dtype.dtype, 1, spans.count))
def column(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """column(spans, at): element `at` of each span in a tuple, one to a row."""
    moved = (advanced(builder, span, values[1]) for span in _rows(builder, values[0]))
    addresses = [access(builder, span, 1) for span in moved]
    return cgutils.pack_array(builder, [_repeat(builder, builder.load(a), 1) for a in addresses])


@primitive(lambda span, lanes: types.none if span.dtype == lanes.dtype else None)
def store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """store(span, lanes), row after row."""
    for number, row in enumerate(_rows(builder, values[1])):
        span = advanced(builder, values[0], _I32(number * row.type.count))
        builder.store(row, access(builder, span, row.type.count, row.type), align=1)


@primitive(lambda spans, lanes: types.none if spans.count == lanes.height else None)
def store_rows(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """store_rows(spans, lanes): each row at its own span of a tuple."""
    for span, row in zip(_rows(builder, values[0]), _rows(builder, values[1]), strict=True):
        builder.store(row, access(builder, span, row.type.count, row.type), align=1)


@primitive(lambda lanes, count: LanesType(lanes.dtype, count.literal_value, lanes.height))
def stretch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """stretch(column, count): each row's one value in `count` lanes."""
    rows = broadcast(context, builder, signature.args[0], values[0], signature.return_type)
    return cgutils.pack_array(builder, rows)


@primitive(lambda lanes, dtype: lanes.of(dtype.instance_type))
def convert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """convert(lanes, dtype): like NumPy's astype, for values that the new type can hold."""
    old, new = signature.args[0].dtype, signature.return_type.dtype
    grows = getattr(old, "bitwidth", 1) < new.bitwidth
    emit = {
        (True, True): builder.fpext if grows else builder.fptrunc,
        (True, False): builder.fptosi,
        (False, True): builder.sitofp if getattr(old, "signed", False) else builder.uitofp,
        (False, False): (builder.sext if getattr(old, "signed", False) else builder.zext)
        if grows
        else builder.trunc,
    }[isinstance(old, types.Float), isinstance(new, types.Float)]
    vector = _vector_type(context, signature.return_type)
    return cgutils.pack_array(builder, [emit(row, vector) for row in _rows(builder, values[0])])


def _viewed(kind: Any, dtype: Any) -> Any:
    new = dtype.instance_type
    if not isinstance(kind, LanesType):
        return new if kind.bitwidth == new.bitwidth else None
    return LanesType(new, kind.count * kind.dtype.bitwidth // new.bitwidth, kind.height)


@primitive(_viewed)
def view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """view(lanes or scalar, dtype): the same bits as another type."""
    kind = context.get_value_type(signature.return_type)
    if not isinstance(signature.return_type, LanesType):
        return builder.bitcast(values[0], kind)
    rows = [builder.bitcast(row, kind.element) for row in _rows(builder, values[0])]
    return cgutils.pack_array(builder, rows)


@primitive(lambda lanes, distance: lanes)
def swap(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """swap(lanes, distance): lane i takes the value of lane i ^ distance."""
    order = [i ^ signature.args[1].literal_value for i in range(signature.return_type.count)]
    rows = [shuffle(builder, row, order) for row in _rows(builder, values[0])]
    return cgutils.pack_array(builder, rows)


@primitive(lambda mask: types.int64)
def bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """bits(mask): bit i is lane i."""
    (row,) = _rows(builder, values[0])
    return builder.zext(builder.bitcast(row, ir.IntType(row.type.count)), ir.IntType(64))


@primitive(lambda word: types.int64)
def lowest_bit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """lowest_bit(bits): the first lane that is set. There has to be one."""
    return builder.cttz(values[0], ir.IntType(1)(1))


_SET_BITS = bytes(
    lane for mask in range(256) for lane in sorted(range(8), key=lambda i: not mask >> i & 1)
)


@primitive(lambda span, lanes, chosen: types.none if span.dtype == lanes.dtype else None)
def store_chosen(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """store_chosen(span, lanes, bits): those lanes side by side. May spoil the 8 elements after."""
    span, lanes, chosen = values
    (row,) = _rows(builder, lanes)
    table = context.insert_const_bytes(builder.module, _SET_BITS, "set_bits")
    table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    for start in range(0, row.type.count, 8):
        part = packed = shuffle(builder, row, range(start, start + 8))
        mask = builder.and_(builder.lshr(chosen, chosen.type(start)), chosen.type(255))
        order = builder.zext(
            builder.load(builder.gep(table, [mask]), align=1), ir.VectorType(_I32, 8)
        )
        for lane in map(_I32, range(8)):  # LLVM makes one permutation of these.
            value = builder.extract_element(part, builder.extract_element(order, lane))
            packed = builder.insert_element(packed, value, lane)
        builder.store(packed, access(builder, span, 8, packed.type), align=1)
        span = advanced(builder, span, builder.ctpop(mask))
