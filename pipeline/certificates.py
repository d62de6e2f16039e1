"""The environment variables that name a private certificate authority."""

import os
from pathlib import Path

OPENSSL_PATHS = ("SSL_CERT_FILE", "SSL_CERT_DIR", "OPENSSL_CONF")
"""OpenSSL reads these by itself."""
EXTRA_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
"""Other programs' names for a file of certificates. A user who set one for the agent expects it to hold here too."""


def certificate_variables() -> dict[str, str]:
    """Those that are set, with absolute paths, for a process that runs in another folder."""
    return {
        name: os.pathsep.join(str(Path(path).absolute()) for path in paths.split(os.pathsep) if path)
        for name in (*OPENSSL_PATHS, *EXTRA_BUNDLES)
        if (paths := os.environ.get(name))
    }
