"""Parsing a storage URI, and separating the credentials in it from what may be stored and shown."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode

from evo.errors import InputError
from evo.paths import PathName, expand_home, is_uri

# An allowlist, because parameters are stored in the run and an unknown one could hold a credential.
_PARAMETERS_BY_SCHEME = {
    "s3": ("region", "endpoint_override", "scheme", "tls_ca_file_path", "allow_bucket_creation"),
    "gs": ("project_id", "endpoint_override", "scheme", "retry_limit_seconds"),
}
_DEFAULT_PARAMETERS_BY_SCHEME = {
    # One request for a small object, instead of the three of a multipart upload.
    "s3": {"allow_delayed_open": "true"},
    # By default the client retries for 15 minutes, during which an outage would go unreported.
    "gs": {"retry_limit_seconds": "15"},
}
# `secret_key` is greedy and may contain any character, so that no part of it is ever taken for the path.
_OBJECT_STORE_URI = re.compile(
    r"(?P<scheme>s3|gs)://((?P<access_key>[^/:@]+):(?P<secret_key>.+)@)?"
    r"(?P<path>[\w.-]+(/[^?#@]*)?)(\?(?P<query>[^#@]*))?"
)


@dataclass(frozen=True)
class StorageUri:
    """`str` and `repr` omit the credentials."""

    scheme: str
    path: str
    parameters: dict[str, str] = field(default_factory=dict)
    credentials: tuple[str, ...] = field(default=(), repr=False)
    """The access key and the secret key, if the URI has them."""

    @property
    def is_local(self) -> bool:
        return self.scheme == "file"

    @property
    def run_name(self) -> str:
        """The last component of the path, as a name for a local directory."""
        return self.path.rpartition("/")[2].strip(".") or "run"

    def __str__(self) -> str:
        if self.is_local:
            return self.path
        return f"{self.scheme}://{self.path}?{urlencode(self.parameters, safe=':/')}".removesuffix("?")

    def format_with_credentials(self) -> str:
        """Return the argument of `pyarrow.fs.FileSystem.from_uri`."""
        if self.is_local:
            return f"file://{quote(os.fsencode(self.path))}"
        user_info = ":".join(quote(part, safe="") for part in self.credentials) + "@"
        query = urlencode(_DEFAULT_PARAMETERS_BY_SCHEME[self.scheme] | self.parameters, quote_via=quote)
        return f"{self.scheme}://{user_info.removeprefix('@')}{quote(unquote(self.path))}?{query}"

    def redact_credentials(self, text: str) -> str:
        for credential in sorted(self.credentials, key=len, reverse=True):
            text = text.replace(quote(credential, safe=""), "***").replace(credential, "***")
        return text


def parse_storage_uri(location: PathName) -> StorageUri:
    """Parse a URI or a path. An error never quotes `location`, which may hold credentials."""
    text = os.fspath(location)
    if text.startswith("file:///"):
        return StorageUri("file", os.path.normpath(unquote(text.removeprefix("file://"))))
    if text and not is_uri(text):
        return StorageUri("file", os.path.realpath(expand_home(text)))
    if not (match := _OBJECT_STORE_URI.fullmatch(text)):
        raise InputError(
            "The storage URI must be s3://BUCKET/PREFIX, s3://ACCESS_KEY:SECRET_KEY@BUCKET/PREFIX, "
            "gs://BUCKET/PREFIX or a path. In a prefix, write @, ? and # as %40, %3F and %23."
        )
    parameters = dict(parse_qsl(match["query"] or ""))
    allowed_names = _PARAMETERS_BY_SCHEME[match["scheme"]]
    for name, value in parameters.items():
        if name not in allowed_names or "@" in value:
            raise InputError(
                f'The storage URI has the unsupported parameter "{name}". It may have '
                f"{', '.join(allowed_names)}, without credentials: set those in the environment."
            )
    credentials = tuple(unquote(part) for part in match.group("access_key", "secret_key") if part)
    return StorageUri(match["scheme"], match["path"].rstrip("/"), parameters, credentials)
