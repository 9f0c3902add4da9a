"""s3fs with zgeno's retries, one request for each read, and messages that say what to mend."""

import errno
import os
from functools import partial
from typing import Any

import aiohttp
import s3fs
from botocore import exceptions
from fsspec.asyn import sync_wrapper

from zgeno.errors import InputError, StoreError
from zgeno.store.locations import redact
from zgeno.store.retrying import (
    CONNECT_SECONDS,
    CONNECTIONS,
    PASSING_STATUSES,
    SILENT_SECONDS,
    PassingError,
    Retries,
    UnreachableError,
)

_BROKEN = (*s3fs.core.S3_RETRYABLE_ERRORS, aiohttp.ClientError, ConnectionError)
_PASSING_CODES = ("RequestTimeout", "ConditionalRequestConflict", "IncompleteBody", "XAmzContentSHA256Mismatch")
_KEY_CODES = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken", "InvalidTokenId")
_KEYS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_PUBLIC = "A public bucket needs --storage-option anon=true."


class S3(s3fs.S3FileSystem):
    retries = 1
    connect_timeout, read_timeout = CONNECT_SECONDS, SILENT_SECONDS

    def __init__(self, **options: Any) -> None:
        for name in ("client_kwargs", "config_kwargs", "s3_additional_kwargs"):
            if not isinstance(options.get(name, {}), dict):
                raise InputError(f"The storage option {name} must be a JSON object.")
        for name, option in ("AWS_ACCESS_KEY_ID", "key"), ("AWS_SESSION_TOKEN", "token"):
            if not str(options.get(option) or os.environ.get(name, "")).isprintable():
                raise InputError(f"{name}, or the storage option {option}, holds a line break or another control code.")
        config = {"max_pool_connections": CONNECTIONS, "retries": {"total_max_attempts": 1}}
        options["config_kwargs"] = config | options.get("config_kwargs", {})
        super().__init__(**{"use_listings_cache": False} | options)  # a cached listing can hide a new chunk
        self._attempts = Retries()

    async def _call_s3(self, method: str, *defaults: Any, **request: Any) -> Any:
        return await self._attempts.run(partial(self._call_once, method, defaults, request))

    call_s3 = sync_wrapper(_call_s3)  # through which open files write

    async def _call_once(self, method: str, defaults: tuple[Any, ...], request: dict[str, Any]) -> Any:
        bucket = request.get("Bucket")
        name = f"s3://{bucket}/{request.get('Key') or request.get('Prefix') or ''}"
        try:
            await self.set_session()
        except (TypeError, ValueError, exceptions.BotoCoreError) as error:
            raise StoreError(f"Cannot use {name} with these settings: {redact(str(error))}") from None
        if self._endpoint != self._s3.meta.endpoint_url:
            raise StoreError(f"The endpoint {self._endpoint} cannot hold credentials. Set {_KEYS}.")
        try:
            return await super()._call_s3(method, *defaults, **request)
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
            raise StoreError(f"Found no credentials for {name}. Set {_KEYS}. {_PUBLIC}") from None
        except exceptions.SSLError:
            raise StoreError(
                f"No secure connection to {self._endpoint}. Check its certificate, or name its issuer in AWS_CA_BUNDLE."
            ) from None
        except exceptions.ConnectionError:
            raise UnreachableError(
                f"Cannot reach {self._endpoint} for {name}. Check the network, and AWS_ENDPOINT_URL or endpoint_url."
            ) from None
        except _BROKEN:
            raise self._broken(name) from None
        except exceptions.ParamValidationError:
            raise StoreError(f"{name} is not a bucket's name followed by a key.") from None
        except exceptions.BotoCoreError as error:
            raise StoreError(f"Cannot use {name}: {type(error).__name__}. Check the AWS settings.") from None
        except OSError as error:
            if isinstance(error.__cause__, exceptions.ClientError):
                _explain(error.__cause__.response, name, bucket)
            raise

    async def _cat_file(
        self, path: str, version_id: str | None = None, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        read = partial(super()._cat_file, path, version_id, start, end, max_concurrency=1)  # more would cost a HEAD

        async def attempt() -> bytes:
            try:
                return await read()
            except _BROKEN:
                raise self._broken(f"s3://{path}") from None
            except _PastTheEndError:
                return b""

        return await self._attempts.run(attempt)

    @property
    def _endpoint(self) -> str:
        return redact(self._s3.meta.endpoint_url)

    def _broken(self, name: str) -> PassingError:
        return PassingError(f"The connection to {self._endpoint} kept breaking or stalling, at {name}.")


class _PastTheEndError(OSError):
    """A range starts after its object's last byte."""


def _explain(response: dict[str, Any], name: str, bucket: str | None) -> None:
    """Raise a better error, if there is one. Only codes are quoted, since a server's own words may hold a key."""
    code, status = response["Error"].get("Code"), response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if code == "NoSuchBucket":
        raise StoreError(
            f"The bucket {bucket} does not exist. Check its name and the endpoint, or create it."
        ) from None
    if code in _KEY_CODES:
        raise StoreError(f"The credentials for {name} were refused ({code}). Check {_KEYS}.") from None
    if status in (401, 403):
        raise StoreError(f"Access to {name} is denied. Check the credentials: {_KEYS}. {_PUBLIC}") from None
    if status in PASSING_STATUSES or code in _PASSING_CODES:
        raise PassingError(f"The server kept failing at {name} ({code}). Try again later.") from None
    if status == 416:
        raise _PastTheEndError(errno.EINVAL, f"{name} is shorter than expected.") from None
