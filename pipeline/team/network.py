"""Where a secret may travel."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from pipeline.errors import Fault


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_private(url: str, what: str) -> None:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError as error:
        raise Fault(f"{what} is not a URL: {error}.") from error
    if not host or parts.username is not None or parts.query or parts.fragment:
        raise Fault(f"{what} must be a URL with a host, and with no password or query.")
    if parts.scheme not in ("https", "rediss") and not is_loopback(host):
        raise Fault(f"{what} would send secrets in clear. Beyond loopback it needs TLS (https:// or rediss://).")
