"""Detection of each column's role from its name, in English, Italian, Portuguese, Spanish, French and Darwin Core."""

import re
from collections.abc import Mapping, Sequence

from vbd.errors import InputError
from vbd.io.tables import normalize_column_name

_NAMES_BY_ROLE = {
    "latitude": "decimallatitude latitude latitudine latitud lat y ycoord coordy northing",
    "longitude": "decimallongitude longitude longitudine longitud lon long lng x xcoord coordx easting",
    "date": "eventdate date data fecha catchdate collectiondate samplingdate trapdate datacattura datadicattura "
    "datacoleta datadacoleta datadecoleta datadecaptura fechacaptura fechadecaptura fechademuestreo datedecapture "
    "datedecollecte datetime",
    "year": "year anno ano annee",
    "month": "month mese mes mois",
    "day": "day giorno dia jour",
    "count": "individualcount count counts abundance individuals specimens conteggio abbondanza individui esemplari "
    "catture contagem quantidade abundancia individuos recuento conteo cantidad ejemplares capturas effectif "
    "abondance individus organismquantity total totale",
    "presence": "occurrencestatus present presence presenceabsence positive detected presenza presente positivo "
    "presenca presencia positif",
    "species": "scientificname species taxon specie especie espece nomescientifico nomecientifico nombrecientifico "
    "nomscientifique",
    "site": "site siteid sitename locationid trap trapid farm farmid station stationid sito azienda codiceazienda "
    "trappola stazione local sitio armadilha fazenda granja finca trampa estacion ferme piege exploitation",
    "region": "region regione regiao stateprovince state province provincia estado uf departement district",
    "uncertainty": "coordinateuncertaintyinmeters",
    "effort": "trapnights trapnight nights nnights numberofnights trapdays traphours effort samplingeffort "
    "trappingeffort samplesizevalue notti nottitrappola sforzo noites esforco noches nochestrampa esfuerzo nuits "
    "nuitspiege",
    "trap_type": "traptype tipotrappola tipoditrappola tipoarmadilha tipodearmadilha tipotrampa tipodetrampa "
    "typepiege typedepiege",
    "fold": "fold folds cvfold foldid",
}
"""In order of preference, as `normalize_column_name` spells them."""
_AMBIGUOUS_NAMES_BY_ROLE = {"count": "number n numero nombre"}
"""These can also mean a row number or a name, so they are suggested but never selected."""
_KEYWORDS_BY_ROLE = {
    "latitude": {"latitude", "latitudine", "latitud", "lat"},
    "longitude": {"longitude", "longitudine", "longitud", "lon", "long"},
    "date": {"date", "data", "fecha"},
    "count": {"count", "individuals", "individui", "esemplari", "individuos", "ejemplares", "individus"},
}
"""A longer name matches if it contains one of these words."""
_MAX_LISTED_COLUMNS = 60


def parse_column_overrides(pairs: Sequence[str]) -> dict[str, str]:
    """Parse the `ROLE=NAME` values of `--column`. Raises `InputError` for an unknown or conflicting role."""
    names: dict[str, str] = {}
    for pair in pairs:
        role, _, name = pair.partition("=")
        role = role.strip().lower()
        if role not in _NAMES_BY_ROLE or not name:
            raise InputError(f"--column takes ROLE=NAME with a role of {', '.join(_NAMES_BY_ROLE)}, not {role!r}")
        if names.setdefault(role, name) != name:
            raise InputError(f"--column names both {names[role]!r} and {name!r} for the role {role}; give only one")
    return names


def has_position(header: Sequence[str], overrides: Mapping[str, str]) -> bool:
    """Return whether `header` has distinct latitude and longitude columns."""
    latitudes, longitudes = (_list_candidate_columns(header, role, overrides) for role in ("latitude", "longitude"))
    return bool(latitudes and longitudes) and latitudes != longitudes


def find_column(header: Sequence[str], role: str, overrides: Mapping[str, str]) -> int | None:
    """Return the index of the column of `role`, or None.

    Raises `ValueError` if several columns match, or if the column that `overrides` names is missing.
    """
    indices = _list_candidate_columns(header, role, overrides)
    if len(indices) > 1:
        names = " and ".join(repr(header[index]) for index in indices[:3])
        raise ValueError(f"has the {role} in one of {names}; choose with --column {role}=NAME")
    if not indices and role in overrides:
        raise ValueError(f"has no column {overrides[role]!r}, which --column names; {describe_header(header)}")
    return indices[0] if indices else None


def describe_header(header: Sequence[str]) -> str:
    """List the column names, for a message about a missing column."""
    names = [repr(name.strip()[:60]) for name in header if name.strip()]
    if not names:
        return "it has no header"
    omitted_count = len(names) - _MAX_LISTED_COLUMNS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return f"its columns are {', '.join(names[:_MAX_LISTED_COLUMNS])}{suffix}"


def suggest_column(header: Sequence[str], role: str) -> str:
    """Return the remedy for a missing column of `role`."""
    name = next(
        (name for name in header if normalize_column_name(name) in _AMBIGUOUS_NAMES_BY_ROLE.get(role, "").split()),
        "NAME",
    )
    return f"name it with --column {role}={name}; {describe_header(header)}"


def _list_candidate_columns(header: Sequence[str], role: str, overrides: Mapping[str, str]) -> list[int]:
    if role in overrides:
        exact_matches = [index for index, name in enumerate(header) if name.strip() == overrides[role].strip()]
        key = normalize_column_name(overrides[role])
        return exact_matches or [
            index for index, name in enumerate(header) if key and normalize_column_name(name) == key
        ]
    overridden_keys = {normalize_column_name(name) for name in overrides.values()}
    keys = [
        "" if normalize_column_name(name) in overridden_keys else normalize_column_name(re.sub(r"[(\[].*", "", name))
        for name in header
    ]
    keyword_matches = [
        index
        for index, name in enumerate(header)
        if keys[index]
        and _KEYWORDS_BY_ROLE.get(role, set()) & set(map(normalize_column_name, re.split(r"[\W_]+", name)))
    ]
    for name in _NAMES_BY_ROLE[role].split():
        if name in keys and not (keyword_matches and name in ("x", "y")):
            return [index for index, key in enumerate(keys) if key == name]
    return keyword_matches
