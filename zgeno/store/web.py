"""Reading from a web server, with no listing, and with or without its support for ranges."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, NoReturn, TypeVar

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from zgeno.errors import InputError, StoreError
from zgeno.store.locations import read_only, redact
from zgeno.store.retrying import (
    CONNECT_SECONDS,
    PASSING_STATUSES,
    SILENT_SECONDS,
    PassingError,
    Retries,
    UnreachableError,
)

OPTIONS = ("headers", "cookies", "auth", "proxy", "ssl")
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENT_SECONDS)

Result = TypeVar("Result")


class Web(HTTPFileSystem):
    """Paths have no query. The one given here, such as a token, is sent with every request."""

    def __init__(self, query: str = "", **options: Any) -> None:
        for name in ("headers", "cookies"):
            if not isinstance(options.get(name, {}), Mapping):
                raise InputError(f'The storage option {name} must be a JSON object, such as {{"NAME": "VALUE"}}.')
        if isinstance(auth := options.get("auth"), list | tuple):
            options["auth"] = aiohttp.BasicAuth(*auth)
        elif auth is not None:
            raise InputError('The storage option auth must be a pair, such as ["USER", "PASSWORD"].')
        super().__init__(**options)
        self._query, self._attempts = query, Retries()

    async def _cat_file(self, url: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        ranged = {"Range": f"bytes={start or 0}-{'' if end is None else end - 1}"} if start or end else {}
        return await self._request(url, ranged, partial(_body, start or 0, end))

    async def _info(self, url: str, **_: Any) -> dict[str, Any]:
        # A signed URL is good for GET alone, so there is no HEAD.
        return {"name": url, "type": "file", **await self._request(url, {"Range": "bytes=0-0"}, _described)}

    async def _exists(self, path: str, **_: Any) -> bool:
        try:
            return bool(await self._info(path))
        except FileNotFoundError:
            return False

    async def _isdir(self, path: str) -> bool:
        return False

    async def _pipe_file(self, path: str, *_: Any, **__: Any) -> NoReturn:
        raise read_only(redact(path))

    async def _request(
        self, url: str, headers: dict[str, str], take: Callable[[aiohttp.ClientResponse], Awaitable[Result]]
    ) -> Result:
        name, session = redact(url), await self.set_session()
        headers = {**self.kwargs.get("headers", {}), **headers, "Accept-Encoding": "identity"}
        options = {"timeout": _TIMEOUT, **self.kwargs, "headers": headers}

        async def attempt() -> Result:
            try:
                address = URL(f"{URL(url)}?{self._query}", encoded=True) if self._query else URL(url)
                async with session.get(address, **options) as response:
                    _check(response.status, name)
                    return await take(response)
            except aiohttp.ClientSSLError:
                raise StoreError(
                    f"No secure connection to {name}. Check its certificate, or name its issuer in SSL_CERT_FILE."
                ) from None
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
                raise UnreachableError(f"Cannot reach {name}. Check the address and the network.") from None
            except ValueError:
                raise StoreError(f"{name} is not a valid URL, or its server's answer is malformed.") from None
            except (aiohttp.ClientError, TimeoutError):
                raise PassingError(f"The connection kept breaking or stalling, at {name}.") from None

        return await self._attempts.run(attempt)


def _check(status: int, name: str) -> None:
    if status in (404, 410):
        raise FileNotFoundError(name)
    if status in PASSING_STATUSES:
        raise PassingError(f"The server kept failing at {name} (HTTP {status}). Try again later.")
    if status in (401, 403):
        raise StoreError(f"Access to {name} is denied (HTTP {status}). Check the address and the credentials.")
    if status not in (200, 206, 416):
        raise StoreError(f"Cannot read {name}: the server answered HTTP {status}.")


async def _body(start: int, end: int | None, response: aiohttp.ClientResponse) -> bytes:
    """A server that ignores the range sends everything, of which only the range is kept."""
    if response.status == 416:
        return b""
    at, pieces = start if response.status == 206 else 0, []
    async for piece in response.content.iter_any():
        pieces.append(piece[max(0, start - at) : None if end is None else end - at])
        at += len(piece)
        if end is not None and at >= end:
            break
    return b"".join(pieces)


async def _described(response: aiohttp.ClientResponse) -> dict[str, Any]:
    headers = response.headers
    return {"size": await _size(response), "ETag": headers.get("ETag"), "LastModified": headers.get("Last-Modified")}


async def _size(response: aiohttp.ClientResponse) -> int:
    if response.status != 200:
        return 0 if response.status == 416 else int(response.headers.get("Content-Range", "").rpartition("/")[2])
    if response.content_length is not None:
        return response.content_length
    return sum([len(piece) async for piece in response.content.iter_any()])
