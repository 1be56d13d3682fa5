"""Taxon matching: whether a name is the vector, is clearly another taxon, or cannot be resolved."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal

from vbd.satellite.traps.taxonomy import COMPLEXES, EPITHETS, GENERA, GENUS_ABBREVIATIONS, SUBGENERA, SYNONYMOUS_GENERA
from vbd.satellite.traps.value_parsing import strip_accents

TaxonMatch = Literal["same", "other", "unsure"]

_BROAD_PATTERN = re.compile(r"\bs\.? ?l\b|sensu lato|\bcomple[xsj]|\bcompl\b|\bgro?up|\bgr\b|\bcf\b|\baff\b|\?")
_ALTERNATIVES_PATTERN = re.compile(r"/|\+| x | or ")
_TOTAL_WORDS = "(?:sub)?tot(?:al[eis]?|aux|ales)?|sum|soma|somma|suma|all|tutt[ei]|tod[oa]s"
_TOTAL_PATTERN = re.compile(rf"\b(?:{_TOTAL_WORDS})\b")
_QUALIFIER_PATTERN = re.compile(
    "spp?|ssp|subsp|species|cf|aff|nr|gr|sl|ss|sensu|lato|stricto|gro?upe?|grupp?o|compl|complexe?|complesso|complejo|"
    "complexo|var|forma?|biotype|(?:fe)?males?|femmine|maschi|femeas?|hembras?|machos?|femelles?|adult[ios]*|larvae?|"
    f"eggs?|n|no|num|numero|number|of|counts?|individuals|abundance|presence|present|{_TOTAL_WORDS}"
)
"""Words around a name, in a cell or a column name, that do not change the taxon."""
_PLACEHOLDER_PATTERN = re.compile(
    "un(?:id|det|kn|spec|sort).*|in?det.*|n?identifi.*|others?|altr[aeio]|ou?tr[oa]s?|autres?|damaged|"
    "desconocid[oa]s?|desconhecid[oa]s?|sconosciut[aeio]|inconnue?s?|mosquito(?:e?s)?|midges?"
)
_NEGATION_PATTERN = re.compile(r"\b(?:no[nt]|no(?= (?!of ))|nao|except|without)\b")
_HIGHER_TAXON_PATTERN = re.compile(".*(?:idae|inae|ptera)")
_LATIN_EPITHET_PATTERN = re.compile(".{3,}(?:us|is|um|ae|ii|ens|ans|ata|ica|osa|ella|cola|oides|pes)")
_MIN_EPITHET_LENGTH = 4
_MAX_ABBREVIATION_LENGTH = 3
_MAX_NAME_LENGTH = 200
_MIN_MISSPELLING_SIMILARITY = 0.85


@dataclass(frozen=True)
class TaxonName:
    """A parsed name. A bare epithet has no `genus`, and a bare genus has no `epithets`.

    `epithets` has the species and then any subspecies. If `is_broad`, the name is a complex, a doubtful
    identification or a list of alternatives. `is_scientific` is False for free text such as `trap failed`,
    and for alternatives of several genera.
    """

    genus: str
    epithets: tuple[str, ...]
    is_broad: bool
    is_scientific: bool


def parse_taxon_name(text: str) -> TaxonName:
    """Parse a name, without its author, year, subgenus and qualifiers."""
    text = strip_accents(text[:_MAX_NAME_LENGTH]).replace("_", " ")
    unbracketed = re.sub(r"\(.*?\)", " ", text)
    has_alternatives = bool(_ALTERNATIVES_PATTERN.search(unbracketed.lower()))
    is_broad = has_alternatives or bool(_BROAD_PATTERN.search(text.lower()))
    has_year = bool(re.search(r"[a-z.], (1[7-9]|20)\d\d\b", text))
    tokens = [
        token for token in re.findall("[A-Za-z]+", unbracketed) if not _QUALIFIER_PATTERN.fullmatch(token.lower())
    ]
    words = [token.lower() for token in tokens]
    if not words or _NEGATION_PATTERN.search(unbracketed.lower()):
        return TaxonName("", (), is_broad, False)

    genus = GENUS_ABBREVIATIONS.get(words[0], words[0])
    epithet_tokens = [token for token in tokens[1:] if _may_be_epithet(token.lower())]
    if genus in EPITHETS or (_is_latin_epithet(genus) and (is_broad or not epithet_tokens)):
        genus = ""
        epithet_tokens.insert(0, words[0])
    epithets = [token.lower() for token in epithet_tokens]
    if not has_alternatives and len(epithets) > 1:
        # The word after the species is a subspecies unless it is an author, who is capitalized or precedes a year.
        is_author = not epithet_tokens[1].islower() or re.search(rf"{epithet_tokens[1]},? \d{{4}}", text)
        is_subspecies = not is_author or epithets[1] in EPITHETS or epithets[1] == epithets[0]
        epithets = epithets[: 2 if is_subspecies else 1]

    if has_alternatives and len(GENERA.intersection(words)) > 1:
        is_scientific = False  # `Aedes/Culex` excludes neither genus.
    elif not epithets:
        is_scientific = genus in GENERA
    else:
        is_abbreviation = len(genus) <= _MAX_ABBREVIATION_LENGTH and any(name.startswith(genus) for name in GENERA)
        is_scientific = genus in GENERA or is_abbreviation or has_year or _is_latin_epithet(epithets[0])
    return TaxonName(genus, tuple(epithets), is_broad, is_scientific)


def is_total(text: str) -> bool:
    """Return whether `text` names a sum over species, as `Total Culicoides` does."""
    return bool(_TOTAL_PATTERN.search(text[:_MAX_NAME_LENGTH].lower())) and not parse_taxon_name(text).epithets


def resolve_vector(species: str, records: Iterable[TaxonName]) -> TaxonName:
    """Parse `--species`, using the table's records to complete a single word.

    Raises `ValueError` if the word is an epithet of several genera.
    """
    vector = parse_taxon_name(species)
    words = [word for word in (vector.genus, *vector.epithets) if word]
    if len(words) != 1 or vector.genus in GENERA:
        return vector
    records = list(records)
    if any(record.genus == words[0] for record in records):
        return TaxonName(words[0], (), vector.is_broad, True)
    vector = TaxonName("", (words[0],), vector.is_broad, True)
    matches = [record for record in records if record.genus and match_taxon(record, vector) == "same"]
    genera = sorted({record.genus for record in matches}, key=lambda genus: (genus not in GENERA, -len(genus), genus))
    if other_genera := [genus for genus in genera if genus in GENERA and not _is_same_genus(genus, genera[0])]:
        raise ValueError(f"has {words[0]} in both {genera[0]} and {other_genera[0]}; give --species with its genus")
    return replace(vector, genus=genera[0]) if genera else vector


def match_taxon_names(record: str, vector: str) -> TaxonMatch:
    """Match the name `record` against the name `vector`."""
    name = parse_taxon_name(record)
    return match_taxon(name, resolve_vector(vector, [name]))


def match_taxon(record: TaxonName, vector: TaxonName) -> TaxonMatch:
    """Return `other` only for a scientific name that excludes the vector, since such a record implies an absence."""
    is_same_genus = _is_same_genus(record.genus, vector.genus)
    is_related = is_same_genus or _is_same_genus(*(SUBGENERA.get(name.genus, name.genus) for name in (record, vector)))
    if not vector.epithets:
        if record.genus == vector.genus or (record.genus and record.epithets and is_same_genus):
            return "same"
        return "other" if record.is_scientific and not is_related else "unsure"
    if not record.epithets:
        return "other" if record.is_scientific and not is_related else "unsure"

    record_stems = [_get_stem(epithet) for epithet in record.epithets]
    vector_stems = [_get_stem(epithet) for epithet in vector.epithets]
    if vector.is_broad:
        if set(record_stems) & set(vector_stems) or (is_same_genus and _includes_species(vector, record)):
            return "same" if is_same_genus else "unsure"
    elif vector_stems[-1] == record_stems[-1] or vector_stems == record_stems[:1]:
        return "same" if is_same_genus and not record.is_broad else "unsure"
    elif set(record_stems) & set(vector_stems) and (record.is_broad or len(record_stems) == 1):
        # The record is a list of alternatives, or the species of which the vector is a subspecies.
        return "unsure"
    if is_related and (_is_misspelled(record, vector) or (record.is_broad and _includes_species(record, vector))):
        return "unsure"
    return "other" if record.is_scientific or record.genus == vector.genus else "unsure"


def _may_be_epithet(word: str) -> bool:
    return len(word) >= _MIN_EPITHET_LENGTH and word not in GENERA and not _PLACEHOLDER_PATTERN.fullmatch(word)


def _is_latin_epithet(word: str) -> bool:
    is_latin = word in EPITHETS or bool(_LATIN_EPITHET_PATTERN.fullmatch(word))
    return is_latin and _may_be_epithet(word) and not _HIGHER_TAXON_PATTERN.fullmatch(word)


def _is_same_genus(first: str, second: str) -> bool:
    """An abbreviation matches each genus that it begins, and a missing genus matches any."""
    shorter, longer = sorted((first, second), key=len)
    synonyms = next((genera for genera in SYNONYMOUS_GENERA if longer in genera), {longer})
    if len(shorter) <= _MAX_ABBREVIATION_LENGTH:
        return any(genus.startswith(shorter) for genus in synonyms)
    return shorter in synonyms


def _get_stem(epithet: str) -> str:
    """An epithet changes its ending with the gender of its genus."""
    return re.sub("(us|um|a)$", "", epithet)


def _is_misspelled(record: TaxonName, vector: TaxonName) -> bool:
    """Also true of a truncated epithet, as in `Ae. albo`."""
    return any(
        epithet != expected
        and (
            expected.startswith(epithet)
            or SequenceMatcher(None, epithet, expected).ratio() > _MIN_MISSPELLING_SIMILARITY
        )
        for epithet in record.epithets
        for expected in vector.epithets
    )


def _includes_species(species_complex: TaxonName, species: TaxonName) -> bool:
    return any(COMPLEXES.get(name, set()) & set(species.epithets) for name in species_complex.epithets)
