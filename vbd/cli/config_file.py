"""Reading the YAML file of `--config`."""

from vbd.errors import InvalidFileError

_MAX_CHARACTERS = 10 << 20


def read_config(uri: str) -> dict[str, object]:
    """Return the settings in the YAML file at `uri`. Raises `InvalidFileError` unless it is a flat mapping.

    Values remain strings, like those of flags: YAML would parse `no` as false, `010` as 8 and `2018-07-01` as a date.
    """
    import yaml

    from vbd.io.files import read_text
    from vbd.io.paths import resolve_path

    text = read_text(resolve_path(uri))
    if len(text) > _MAX_CHARACTERS:
        raise InvalidFileError(
            uri, f"is over the limit of {_MAX_CHARACTERS >> 20} MB; list directories instead of files"
        )
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InvalidFileError(uri, f"is not valid YAML: {' '.join(str(error).split())}") from error
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise InvalidFileError(uri, "must hold lines of `setting: value`")
    values: dict[str, object] = {}
    for key, value in root.value if root else []:
        line = key.start_mark.line + 1
        is_list = isinstance(value, yaml.SequenceNode)
        nodes = value.value if is_list else [value]
        if not all(isinstance(node, yaml.ScalarNode) for node in (key, *nodes)):
            raise InvalidFileError(uri, f"line {line} must give one setting a value or a list of values")
        name = key.value.lower().replace("-", "_")
        if name in values:
            raise InvalidFileError(uri, f"line {line} sets `{name}` a second time; remove one of the two")
        if is_list:
            values[name] = [node.value for node in nodes]
        else:
            values[name] = None if value.tag.endswith(":null") else value.value
    return values
