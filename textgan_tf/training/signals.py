"""Defers SIGINT and SIGTERM, so that the loop can save a checkpoint first."""

import signal
import threading
from types import FrameType
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class DeferredSignals:
    """Records the first signal's number in `received`. A second signal is not deferred."""

    def __init__(self) -> None:
        self.received = 0
        self._previous_handlers: dict = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous_handlers = {
                number: signal.signal(number, self._record_signal) for number in _SIGNALS
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    def _record_signal(self, number: int, _: FrameType | None) -> None:
        self.received = number
        self.__exit__()


def make_signal_exception(number: int) -> BaseException:
    """Returns the exception that ends the process with the exit status of that signal."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
