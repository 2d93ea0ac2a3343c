"""Turn typed code into far less LLVM IR than Numba would, since compile time grows with it.

Kernels count no references, and index their arrays with no negative numbers.
"""

from typing import Any

from numba import config, types
from numba.core import cgutils, ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import BaseNativeLowering


def _picks_one_number(array: Any, index: Any) -> bool:
    if not isinstance(array, types.Array) or array.layout != "C" or config.BOUNDSCHECK:
        return False
    kinds = list(index) if isinstance(index, types.BaseTuple) else [index]
    whole = len(kinds) == array.ndim and all(isinstance(x, types.Integer) for x in kinds)
    return whole and isinstance(array.dtype, types.Number)


class _LeanLower(Lower):
    def lower_block(self, block: Any) -> None:
        block.body = [statement for statement in block.body if not isinstance(statement, ir.Del)]
        super().lower_block(block)

    def lower_getitem(self, result: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        if not _picks_one_number(*signature.args):
            return super().lower_getitem(result, expr, array, index, signature)
        element = self.builder.load(self._address(array, index))
        return self.context.cast(self.builder, element, signature.return_type, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        if not _picks_one_number(*signature.args[:2]):
            super().lower_setitem(array, index, value, signature)
            return
        element = self._cast_var(value, signature.args[0].dtype)
        self.builder.store(element, self._address(array, index))

    def _address(self, array: Any, index: Any) -> Any:
        builder = self.builder
        kind = self.typeof(array.name)
        fields = self.context.data_model_manager[kind]
        struct = self.loadvar(array.name)
        if isinstance(self.typeof(index.name), types.BaseTuple):
            whole = self._cast_var(index, types.UniTuple(types.intp, kind.ndim))
            offset, *others = cgutils.unpack_tuple(builder, whole)
        else:
            offset, others = self._cast_var(index, types.intp), []
        for axis, position in enumerate(others, 1):
            length = builder.extract_value(fields.get(builder, struct, "shape"), axis)
            offset = builder.add(builder.mul(offset, length), position)
        return builder.gep(fields.get(builder, struct, "data"), [offset], inbounds=True)


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(BaseNativeLowering):
    _name = "nearkin_lean_lowering"
    lowering_class = _LeanLower
