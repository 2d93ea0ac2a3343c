"""Check the user's weights for columns."""

import math
from collections.abc import Collection, Mapping
from numbers import Real

from nearkin.messages import OptionError, listing, option
from nearkin.schema.names import find_column
from nearkin.schema.roles import Roles

Weigh = Mapping[str, float] | None

_LIGHTEST, _HEAVIEST = 1e-9, 1e9


def column_weights(weigh: Weigh, names: Collection[str], roles: Roles) -> dict[str, float]:
    """Return the weights under the table's own spellings. Both columns of a place share one."""
    if weigh is None:
        return {}
    if not isinstance(weigh, Mapping):
        raise OptionError(f"{option('weigh', weigh)} is not a mapping, such as {{'age': 3}}.")
    weights: dict[str, float] = {}
    for given, weight in weigh.items():
        name = find_column(given, names, "weigh")
        if not isinstance(weight, Real) or not _LIGHTEST <= float(weight) <= _HEAVIEST:
            raise OptionError(
                f"{option('weigh', weight, column=name)} is no weight. Use a number from "
                f"{_LIGHTEST:g} to {_HEAVIEST:g}, or {option('ignore', name)}."
            )
        if name not in roles.used:
            raise ValueError(
                f"{option('weigh')} names {name!r}, which the distance leaves out. "
                f"Weigh some of {listing(roles.used)}, or include it in {option('columns')}."
            )
        weights[name] = float(weight)
    if roles.place and (own := [weights[name] for name in roles.place if name in weights]):
        if not math.isclose(own[0], own[-1]):
            raise OptionError(f"{listing(roles.place)} are one place. Give them one weight.")
        weights |= dict.fromkeys(roles.place, own[0])
    return weights
