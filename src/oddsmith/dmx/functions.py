"""Finding a function by its name."""

from oddsmith.dmx import prediction_functions, scalar_functions, table_functions
from oddsmith.dmx.errors import NotSupportedError, unknown
from oddsmith.dmx.expressions import Function
from oddsmith.dmx.syntax import Call

#: DMX's own, without those of VBA and Excel.
MINING_FUNCTIONS = [*prediction_functions.FUNCTIONS, *table_functions.FUNCTIONS]

_FUNCTIONS = [*MINING_FUNCTIONS, *scalar_functions.FUNCTIONS]
_BY_NAME = {
    name.lower(): function
    for function in reversed(_FUNCTIONS)
    for name in (function.name, function.name.rpartition("!")[2])
}
_FOR_OTHER_ALGORITHMS = "belongs to other algorithms"
_REFUSED = {
    **dict.fromkeys(
        ("lag", "predictsequence", "predicttimeseries", "predictcaselikelihood"),
        _FOR_OTHER_ALGORITHMS,
    ),
    **dict.fromkeys(("predictnodeid", "isinnode"), "has no meaning here: a case is in no node"),
    **dict.fromkeys(
        ("count", "sum", "avg", "min", "max"), "is an aggregate, and DMX has no aggregates"
    ),
}


def function_for(call: Call) -> Function:
    name = "".join(call.function.lower().split())
    if (found := _BY_NAME.get(name)) is not None:
        return found
    if reason := _FOR_OTHER_ALGORITHMS if name.startswith("cluster") else _REFUSED.get(name):
        raise NotSupportedError(f"{call.function} is not supported. It {reason}.", call.at)
    known = (own.name if "!" in name else own.name.rpartition("!")[2] for own in _FUNCTIONS)
    raise unknown("function", call.function, known, call.at)
