"""Checks and makes the bucket. LanceDB can do neither, and its errors don't tell one cause from another."""

import os
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from pipeline.domain.records import new_id
from pipeline.errors import Fault, NotFound, Unavailable
from pipeline.team.backends import INIT, NEEDS_EXTRA, Backends

try:
    from botocore.config import Config
    from botocore.credentials import CredentialResolver
    from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError, SSLError
    from botocore.session import Session
except ModuleNotFoundError as error:
    raise Fault(NEEDS_EXTRA) from error

CONNECT_SECONDS, REPLY_SECONDS = 5, 30
_REGION = "The bucket is in another region than `teamStoreRegion`."
_CAUSES = {
    "InvalidAccessKeyId": "The storage does not know the key in EVOLVING_MEMORY_STORE_KEY_ID.",
    "SignatureDoesNotMatch": "The storage refuses the secret in EVOLVING_MEMORY_STORE_SECRET.",
    "RequestTimeTooSkewed": "This machine's clock differs too much from the storage's.",
    "AuthorizationHeaderMalformed": _REGION,
    "PermanentRedirect": _REGION,
}


def check_access(backends: Backends) -> None:
    """Raises `NotFound` if only the bucket is missing."""
    with _client(backends, "list") as (s3, bucket, prefix):
        s3.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)


def check_storage(backends: Backends) -> None:
    """Tries what a commit and a delete need, on an object that it removes again."""
    check_access(backends)
    with _client(backends, "write, read and delete in") as (s3, bucket, prefix):
        with suppress(ClientError):  # The key need not be allowed to ask.
            if s3.get_bucket_versioning(Bucket=bucket).get("Status") == "Enabled":
                raise Fault(f"The bucket {bucket} keeps old versions, which no delete reaches. Turn versioning off.")
        trial = {"Bucket": bucket, "Key": f"{prefix}check-{new_id()}"}
        s3.put_object(**trial, Body=b"first")
        try:
            with suppress(ClientError):
                s3.put_object(**trial, Body=b"second", IfNoneMatch="*")
            is_kept = s3.get_object(**trial)["Body"].read() == b"first"
            s3.delete_object(**trial)
            s3.put_object(**trial, Body=b"third", IfNoneMatch="*")
        finally:
            s3.delete_object(**trial)
    if not is_kept:
        raise Fault("The storage ignores If-None-Match, so one commit could overwrite another. Use another storage.")


def make_bucket(backends: Backends) -> None:
    region = backends.storage_options["region"]
    # S3 refuses to be told its default region.
    where = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
    with _client(backends, "create") as (s3, bucket, _):
        s3.create_bucket(Bucket=bucket, **where)


@contextmanager
def _client(backends: Backends, deed: str) -> Iterator[tuple[Any, str, str]]:
    """A client, the bucket's name, and the prefix with its slash. Errors become faults that name their cause."""
    bucket, _, prefix = f"{backends.store}/".removeprefix("s3://").partition("/")
    try:
        with closing(_connect(backends.storage_options)) as s3:
            yield s3, bucket, prefix
    except ClientError as error:
        code = str(error.response.get("Error", {}).get("Code"))[:64]
        if code == "NoSuchBucket":
            raise NotFound(f"The bucket {bucket} does not exist. {INIT}") from error
        if code == "AccessDenied":
            raise Fault(f"The storage's key may not {deed} the bucket {bucket}.") from error
        unknown = f"Cannot {deed} the bucket {bucket}: `teamStoreEndpoint` answers {code}."
        raise Fault(_CAUSES.get(code, unknown)) from error
    except ParamValidationError as error:
        raise Fault(f"{bucket!r}, in `teamStore`, cannot be a bucket's name.") from error
    except SSLError as error:
        raise Fault("TLS to `teamStoreEndpoint` fails. For a private authority, set SSL_CERT_FILE.") from error
    except (BotoCoreError, ValueError) as error:
        raise Unavailable(f"`teamStoreEndpoint` cannot be reached ({type(error).__name__}).") from error


def _connect(options: dict[str, str]) -> Any:
    # It reads no AWS profile, and has nowhere to look for other credentials, a metadata service included.
    unread = dict.fromkeys(("config_file", "credentials_file"), (None, None, os.devnull, None))
    session = Session(unread | {"profile": (None, None, None, None)})
    session.register_component("credential_provider", CredentialResolver([]))
    config = Config(
        defaults_mode="legacy",
        s3={"addressing_style": "path"},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=REPLY_SECONDS,
        retries={"total_max_attempts": 1},
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return session.create_client(
        "s3",
        region_name=options["region"],
        endpoint_url=options["endpoint"],
        aws_access_key_id=options["aws_access_key_id"],
        aws_secret_access_key=options["aws_secret_access_key"],
        verify=ssl.get_default_verify_paths().cafile,  # What LanceDB trusts.
        config=config,
    )
