"""Opens the paths that Spark understands with pyarrow."""

import os
import re
from urllib.parse import quote

import pyarrow as pa
import pyarrow.fs

from sparkeval.errors import SparkevalError

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+):(?://([^/]*)|(?=/))(.*)", re.DOTALL)
# A password before the host (a port is none), or a signed query.
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s:]*:(?!\d+/)[^@\s]*@|(?<=\S)\?[\w-]+=\S*")
S3_SCHEMES = ("s3", "s3a", "s3n")
_PYARROW_SCHEMES = dict.fromkeys(S3_SCHEMES, "s3") | {
    scheme: scheme for scheme in ("gs", "abfs", "abfss", "hdfs", "viewfs")
}
_GCS_RETRY_SECONDS = 3
LOCAL = "file://"
# Cut off to compare URLs, as file:/a and file:///a are one file. It means the same to Python and to Java.
SCHEME_PATTERN = r"^(?:\w+:)?/*"


class UnreachableError(SparkevalError):
    """pyarrow cannot open a location, though Spark may."""


def without_credentials(text: str) -> str:
    """The text with the passwords and signatures of its URLs left out."""
    return _CREDENTIALS.sub("", text) if "://" in text else text


def split_url(path: str) -> tuple[str, str, str]:
    """The scheme, the host and the rest. As in Spark, `%`, `?` and `#` are part of a name."""
    match = _URL.fullmatch(path)
    return (match[1].lower(), match[2] or "", match[3]) if match else ("", "", path)


def on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def spark_url(local_path: str) -> str:
    """What Spark calls an absolute path of this machine. Databricks serves a volume under the name of its mount."""
    return local_path if on_databricks() and local_path.startswith("/Volumes/") else LOCAL + local_path


def deltalake_uri(url: str) -> str:
    """The URL for the deltalake package, which decodes percent signs and knows no dbfs."""
    scheme, host, path = split_url(url)
    if scheme in ("", "file", "dbfs"):
        return LOCAL + quote(open_filesystem(url)[1])
    return f"{scheme}://{host}{quote(path)}"


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def open_filesystem(path: str) -> tuple[pa.fs.FileSystem, str]:
    """The filesystem that holds `path`, and the path within it, which need not exist."""
    scheme, host, rest = split_url(path)
    if scheme in ("", "file") and host in ("", "localhost"):
        return pa.fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(rest))
    if scheme == "dbfs":
        return pa.fs.LocalFileSystem(), _mounted(f"/{host}{rest}" if host else rest)
    shown = without_credentials(path)
    if scheme not in _PYARROW_SCHEMES or shown != path:
        raise UnreachableError(f"pyarrow cannot open {shown}: it takes no such URL.")
    try:
        if _PYARROW_SCHEMES[scheme] == "s3" and s3_endpoint():
            # from_uri would ask Amazon for the bucket's region.
            region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
            filesystem, top = pa.fs.S3FileSystem(endpoint_override=s3_endpoint(), region=region), host
        else:
            # With no credentials, Google's client would keep trying for 15 minutes.
            options = f"?retry_limit_seconds={_GCS_RETRY_SECONDS}" if scheme == "gs" else ""
            filesystem, top = pa.fs.FileSystem.from_uri(f"{_PYARROW_SCHEMES[scheme]}://{host}/{options}")
    except (OSError, pa.ArrowException) as error:
        raise UnreachableError(f"pyarrow cannot open {shown}: {error}") from None
    return filesystem, top.rstrip("/") + rest.rstrip("/")


def check_readable(filesystem: pa.fs.FileSystem, path: str) -> bytes:
    """Returns the file's last four bytes. Raises UnreachableError if it cannot, which does not mean damage."""
    try:
        with filesystem.open_input_file(path) as file:
            file.seek(max(file.size() - 4, 0))
            return bytes(file.read())
    except (OSError, pa.ArrowException) as error:
        raise UnreachableError(f"pyarrow cannot read {path}: {error}") from None


def _mounted(path: str) -> str:
    """The local path at which Databricks mounts a path in dbfs."""
    mount, prefix = ("/Volumes", "") if path.startswith("/Volumes/") else ("/dbfs", "/dbfs")
    if not os.path.isdir(mount):
        raise UnreachableError(f"pyarrow cannot open dbfs:{path}: {mount} is not mounted here.")
    return prefix + path.rstrip("/")
