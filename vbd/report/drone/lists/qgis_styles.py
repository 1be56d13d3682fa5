"""QML styles: the symbols, labels and attribute form that QGIS and its phone apps apply to a layer."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from vbd.report.drone import site_labels
from vbd.report.translations import Translator

_PHOTO_FIELDS = ("photo", "wide_photo")
_FORM_FIELDS = ("outcome", "visit_date", "note", "label")
"""The editable fields. `label` is for a site that an agent adds."""
_PHOTOS_EXPRESSION = " || ".join(
    f"coalesce('<img height=180 src=''data:image/jpeg;base64,' || to_base64({field}) || '''> ', '')"
    for field in _PHOTO_FIELDS
)
_PHOTO_WIDGETS = (
    ("@qgis_version_no >= 33000", "attributeEditorTextElement", f"[% {_PHOTOS_EXPRESSION} %]"),
    (
        "@qgis_version_no < 33000",
        "attributeEditorHtmlElement",
        f'<script>document.write(expression.evaluate("{_PHOTOS_EXPRESSION}"))</script>',
    ),
)
"""The condition, element and content of each form widget. QGIS 3.30 added the text widget, which needs no WebKit."""
_NULL_VALUE = "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}"
"""QGIS's marker for the entry of a value map that stores NULL."""
_CATEGORY_EXPRESSION = """if("outcome" IN ('treated', 'removed', 'false'), 0, coalesce("priority", 2))"""

_OptionValue = str | bool | Mapping[str, "_OptionValue"] | list["_OptionValue"]


def build_site_style(fields: Sequence[str], classes: Sequence[str], translator: Translator) -> str:
    """Color the sites by priority, label them with their ids, and show their photos above the pick list."""
    root = _create_root(label_field="id")
    categories = {priority: tuple(tag) for priority, tag in site_labels.get_priority_tags(translator).items()}
    categories[0] = (translator("Resolved"), site_labels.GREEN)
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=_CATEGORY_EXPRESSION)
    category_list = SubElement(renderer, "categories")
    symbols = SubElement(renderer, "symbols")
    for value, (text, color) in categories.items():
        SubElement(category_list, "category", value=str(value), symbol=str(value), label=text, render="true")
        properties = {
            "name": "circle",
            "color": color,
            "outline_color": "#ffffff",
            "outline_width": "0.3",
            "size": "3.2",
        }
        _add_symbol(symbols, str(value), "marker", "SimpleMarker", properties)

    outcome_names = site_labels.get_outcome_names(translator)
    widgets: dict[str, tuple[str, _OptionValue]] = {
        "outcome": ("ValueMap", {"map": [{"-": _NULL_VALUE}, *({name: code} for code, name in outcome_names.items())]}),
        "label": ("ValueMap", {"map": [{translator.translate_class(label): label} for label in classes]}),
        "visit_date": (
            "DateTime",
            {"allow_null": True, "calendar_popup": True, "display_format": "yyyy-MM-dd", "field_format": "yyyy-MM-dd"},
        ),
        "note": ("TextEdit", {"IsMultiline": False}),
    }
    configuration = SubElement(root, "fieldConfiguration")
    for field, (widget_type, options) in widgets.items():
        widget = SubElement(SubElement(configuration, "field", name=field), "editWidget", type=widget_type)
        _add_option(SubElement(widget, "config"), options)
    headings = site_labels.get_headings(translator)
    aliases = SubElement(root, "aliases")
    editable = SubElement(root, "editable")
    for field in fields:
        SubElement(aliases, "alias", field=field, name=headings.get(field, ""))
        SubElement(editable, "field", name=field, editable=str(int(field in _FORM_FIELDS)))

    SubElement(root, "editorlayout").text = "tablayout"
    form = SubElement(root, "attributeEditorForm")
    for condition, tag, content in _PHOTO_WIDGETS:
        visibility = {"visibilityExpressionEnabled": "1", "visibilityExpression": condition}
        container = SubElement(form, "attributeEditorContainer", visibility, groupBox="1", showLabel="0")
        SubElement(container, tag, name=headings["crop"], showLabel="0").text = content
    for field in dict.fromkeys([*_FORM_FIELDS, *fields]):
        if field not in _PHOTO_FIELDS:
            SubElement(form, "attributeEditorField", name=field, showLabel="1")
    SubElement(root, "previewExpression").text = '"id"'
    SubElement(root, "mapTip", enabled="1").text = f"[% {_PHOTOS_EXPRESSION} %]"
    return tostring(root, "unicode")


def build_outline_style(color: str, line_style: str, label_field: str | None = None) -> str:
    """Draw polygons without a fill. `line_style` is `solid` or `dash`."""
    root = _create_root(label_field)
    symbols = SubElement(SubElement(root, "renderer-v2", type="singleSymbol"), "symbols")
    properties = {"style": "no", "outline_color": color, "outline_style": line_style, "outline_width": "0.4"}
    _add_symbol(symbols, "0", "fill", "SimpleFill", properties)
    return tostring(root, "unicode")


def _create_root(label_field: str | None) -> Element:
    root = Element("qgis", version="3.34.0", labelsEnabled=str(int(label_field is not None)))
    if label_field:
        settings = SubElement(SubElement(root, "labeling", type="simple"), "settings")
        text_style = SubElement(settings, "text-style", fieldName=label_field, fontSize="8", textColor="0,0,0,255")
        SubElement(text_style, "text-buffer", bufferDraw="1", bufferSize="0.7", bufferColor="255,255,255,255")
        SubElement(settings, "placement", placement="0", dist="1.8", distUnits="MM")
        SubElement(settings, "rendering", drawLabels="1", obstacle="0")
    return root


def _add_symbol(parent: Element, name: str, symbol_type: str, layer_class: str, properties: Mapping[str, str]) -> None:
    symbol = SubElement(parent, "symbol", name=name, type=symbol_type, alpha="1")
    _add_option(SubElement(symbol, "layer", {"class": layer_class, "enabled": "1"}), properties)


def _add_option(parent: Element, value: _OptionValue, name: str | None = None) -> None:
    """Serialize `value` as QGIS serializes a `QVariant`."""
    option = SubElement(parent, "Option", {} if name is None else {"name": name})
    if isinstance(value, bool):
        option.attrib |= {"type": "bool", "value": str(value).lower()}
    elif isinstance(value, str):
        option.attrib |= {"type": "QString", "value": value}
    elif isinstance(value, list):
        option.set("type", "List")
        for item in value:
            _add_option(option, item)
    else:
        option.set("type", "Map")
        for key, item in value.items():
            _add_option(option, item, key)
