"""The progress bar, which is silent unless asked for."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from fastiht._inputs.extras import import_extra

#: Counts one step, given the loss after it.
Tick = Callable[[float], None]

_SILENT: AbstractContextManager[Tick] = nullcontext(lambda loss: None)


def progress_bar(shown: bool) -> AbstractContextManager[Tick]:
    """Return a context whose value counts the steps."""
    return _bar() if shown else _SILENT


@contextmanager
def _bar() -> Iterator[Tick]:
    with import_extra("tqdm.auto", "progress").tqdm(desc="fastiht") as bar:

        def tick(loss: float) -> None:
            bar.set_postfix(loss=loss, refresh=False)
            bar.update()

        yield tick
