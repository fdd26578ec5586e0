"""A job's CPU time, excluding the imports and compilation that a worker does only once."""

from collections.abc import Callable

from workers.settings import Component


def start_cpu_timer(*components: Component) -> Callable[[], float]:
    """Preload `components`, then return a function that returns the CPU seconds used since."""
    # Imported here, so that planning a job does not import Numba.
    from workers.compilation import get_net_cpu_seconds

    for component in components:
        component.preload()
    start_seconds = get_net_cpu_seconds()
    return lambda: get_net_cpu_seconds() - start_seconds
