import ast
import re
from datetime import date
from pathlib import Path

import pytest

import vbd
from vbd.report.translations import CLASS_CATALOG, LANGUAGES, NOTE_CATALOG, Translator, load_catalogs

ROOT = Path(vbd.__file__).parent


def find_placeholders(text):
    return sorted(re.findall("{.*?}", text))


def test_catalogs_hold_exactly_the_messages_of_the_source():
    source = "".join(file.read_text() for suffix in ("py", "html") for file in ROOT.rglob(f"*.{suffix}"))
    used_messages = {
        double or single for double, single in re.findall(r"""\b(?:_|translator)\(\s*(?:"([^"]+)"|'([^']+)')""", source)
    }
    catalogs = [catalog for name, catalog in load_catalogs().items() if name not in (CLASS_CATALOG, NOTE_CATALOG)]
    assert used_messages == {message for catalog in catalogs for message in catalog}


def test_every_language_has_the_placeholders_of_the_english_message():
    for catalog in load_catalogs().values():
        for message, texts in catalog.items():
            assert list(map(find_placeholders, texts)) == [find_placeholders(message)] * (len(LANGUAGES) - 1), message


@pytest.mark.parametrize(
    ("language", "label", "expected"),
    [
        ("pt", "watertank", "caixa d'água"),
        ("pt", "Water_Tank", "caixa d'água"),
        ("fr", "piscina", "piscine"),
        ("fr", "{gutter}", "{gutter}"),
        ("en", "watertank", "watertank"),
    ],
)
def test_class_names_are_translated_or_kept(language, label, expected):
    assert Translator(language).translate_class(label) == expected


def test_numbers_and_dates_follow_the_language():
    assert Translator("fr").format_number(0.5, 2) == "0,50"
    assert Translator("pt").format_count(20_000) == "20.000"
    assert Translator("fr").format_date(date(2024, 2, 3)) == "3 févr. 2024"


def test_text_of_each_note_template_occurs_in_the_source():
    nodes = (node for file in ROOT.rglob("*.py") for node in ast.walk(ast.parse(file.read_text())))
    literals = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    literals += (ROOT / "starter_model/card.json").read_text()
    fragments = [fragment for template in load_catalogs()[NOTE_CATALOG] for fragment in re.split("{.*?}|, ", template)]
    assert [fragment for fragment in fragments if fragment.strip() not in literals] == []


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("ignored 3 images with no position, such as {a}.png", "3 imagens sem posição foram ignoradas, como {a}.png"),
        ("v.mp4: does not exist", "v.mp4: não existe"),
        ("an unknown note: (.*) {x}", "an unknown note: (.*) {x}"),
    ],
)
def test_notes_are_translated_by_their_template_or_kept(note, expected):
    assert Translator("pt").translate_note(note) == expected
