"""Building a command from a settings class, with a flag per field and `--config`."""

import signal
from collections.abc import Callable
from inspect import Parameter, Signature, get_annotations
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from vbd.cli.config_file import read_config
from vbd.cli.output import terminal
from vbd.errors import VbdError
from vbd.workflows.settings import Settings

SettingsT = TypeVar("SettingsT", bound=Settings)
ResultT = TypeVar("ResultT")


def build_command(
    workflow: Callable[[SettingsT], ResultT], settings_class: type[SettingsT], print_result: Callable[[ResultT], int]
) -> Callable[..., None]:
    """Return a typer command that runs `workflow` and exits with the code that `print_result` returns.

    Flags override the `--config` file. They are passed on as strings, so that only `settings_class` validates values.
    """

    def command(config: str | None, **flags: Any) -> None:
        flag_values = {name: value for name, value in flags.items() if value is not None and value != []}
        try:
            file_values = read_config(config) if config else {}
            exit_code = print_result(workflow(settings_class.parse(file_values | flag_values)))
        except KeyboardInterrupt:
            terminal.print_error(VbdError("interrupted; run the same command again to resume"))
            exit_code = 128 + signal.SIGINT
        raise typer.Exit(exit_code)

    config_annotation = Annotated[
        str | None, typer.Option(metavar="FILE", help="YAML file with settings as keys. Flags override it.")
    ]
    annotations = {
        name: _build_annotation(name, settings_class.model_fields[name], settings_class, panel)
        for name, panel in _assign_help_panels(settings_class).items()
    } | {"config": config_annotation}
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = annotations
    command.__doc__ = workflow.__doc__
    return command


def _assign_help_panels(settings: type[Settings]) -> dict[str, str | None]:
    """Map each field of `settings` to the title of its `--help` panel, in display order.

    Required fields come first, in typer's default panel (None). Each other field is in the `help_panel` of the class
    that introduces it, and a subclass precedes its bases.
    """
    panels: dict[str, str | None] = {name: None for name, field in settings.model_fields.items() if field.is_required()}
    for owner in settings.__mro__:
        if not issubclass(owner, Settings):
            continue
        inherited_names = {name for base in owner.__mro__[1:] for name in get_annotations(base)}
        for name in owner.model_fields:
            if name not in inherited_names:
                panels.setdefault(name, vars(owner).get("help_panel"))
    return panels


def _build_annotation(name: str, field: FieldInfo, settings_class: type[Settings], panel: str | None) -> object:
    value_type: Any = list[str] | None if get_origin(field.annotation) is list else str | None
    if name in settings_class.positional.split():
        return Annotated[value_type, typer.Argument(help=field.description, metavar=name.upper())]
    if field.annotation is bool:
        flag = "--" + (field.serialization_alias or name).replace("_", "-")
        return Annotated[bool | None, typer.Option(flag, help=field.description, rich_help_panel=panel)]
    member_types = [field.annotation, *get_args(field.annotation)]
    choices = next((get_args(member_type) for member_type in member_types if get_origin(member_type) is Literal), ())
    defaults = [] if field.is_required() or field.default in (None, []) else [str(field.default)]
    defaults += [
        f"{recipe}: {values[name]}" for recipe, values in settings_class.recipes.items() if values.get(name) is not None
    ]
    required_suffix = " Required." if field.is_required() else ""
    option = typer.Option(
        help=f"{field.description}{required_suffix}",
        metavar="|".join(choices) or ("NUMBER" if int in member_types or float in member_types else "TEXT"),
        show_default="; ".join(defaults) or False,
        rich_help_panel=panel,
    )
    return Annotated[value_type, option]
