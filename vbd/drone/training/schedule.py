"""The length of a training, from the size of its data."""

_MIN_STEP_COUNT = 600
_MAX_STEP_COUNT = 1500
_STEPS_PER_OBJECT = 4


def select_step_count(object_count: int) -> int:
    """Return the default number of steps. The maximum bounds the time of the default recipe."""
    return min(max(_STEPS_PER_OBJECT * object_count, _MIN_STEP_COUNT), _MAX_STEP_COUNT)
