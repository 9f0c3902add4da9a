"""One policy for repeating failed requests.

fsspec's HTTP has none, and botocore's takes as long to report a mistyped endpoint as to outlast a busy one.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeVar

from zgeno.errors import StoreError

CONNECTIONS = 64
CONNECT_SECONDS, SILENT_SECONDS = 5, 15
PASSING_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_PAUSES = 0.05, 5.0  # the first and the longest, in seconds
_PATIENCE = 10, 60.0  # attempts and seconds
_FIRST_PATIENCE = 4, 4.0  # with a server that no connection has ever reached

Result = TypeVar("Result")


class PassingError(Exception):
    """A failure that another attempt may not meet. Its message is the user's, if all do."""


class UnreachableError(PassingError):
    """No connection was made."""


class Retries:
    """The attempts on one service."""

    def __init__(self) -> None:
        self._reached = False

    async def run(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        began, numbers = time.monotonic(), count(1)
        while True:
            try:
                result = await attempt()
            except FileNotFoundError:  # the answer to a writer's first requests
                self._reached = True
                raise
            except PassingError as error:
                self._reached |= not isinstance(error, UnreachableError)
                number, (attempts, seconds) = next(numbers), _PATIENCE if self._reached else _FIRST_PATIENCE
                if number >= attempts or time.monotonic() - began > seconds:
                    raise StoreError(str(error)) from None
                await asyncio.sleep(random.uniform(0.5, 1) * min(_PAUSES[0] * 2 ** (number - 1), _PAUSES[1]))
            else:
                self._reached = True
                return result
