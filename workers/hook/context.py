"""What all of the hook's requests share: the open files, the settings, and who is asking from where."""

import os
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from pipeline.activity.usage import Usage
from pipeline.caller import Caller
from pipeline.errors import Fault
from pipeline.exclusion import is_folder_excluded
from pipeline.home import Home, open_home
from pipeline.language.redact import SecretsBySession
from pipeline.plugin_options import share_options
from pipeline.project import identify, stamp
from pipeline.queue.broker import DISTILL, Queue
from pipeline.salvage import database_fault
from pipeline.settings import Settings, load_settings, refusal
from pipeline.tasks import open_queue
from workers.client import Client
from workers.hook.model_requests import OpenRequests
from workers.hook.privacy import Privacy
from workers.hook.protocol import Request
from workers.hosts.dsh import kept_out


class Place(NamedTuple):
    settings: Settings
    caller: Caller
    folder: Path


class Context:
    """The files are opened on first use, so that a fault in one is told in a reply."""

    def __init__(self) -> None:
        self.secrets = SecretsBySession()
        self.privacy = Privacy()

    @cached_property
    def client(self) -> Client:
        return Client(open_home())

    @cached_property
    def queue(self) -> Queue:
        return open_queue(self.client.home)

    @cached_property
    def distill_queue(self) -> Queue:
        return open_queue(self.client.home, DISTILL)

    @cached_property
    def activity(self) -> Usage:
        activity = Usage(self.client.home)
        kept_out.restore_incognito(activity)
        return activity

    @cached_property
    def model_requests(self) -> OpenRequests:
        return OpenRequests(self.client)

    def has_opened(self, name: str) -> bool:
        return name in vars(self)

    def settings(self, request: Request) -> tuple[Settings, str | None]:
        """The settings for this request, and what to tell the user about any of its options that are refused."""
        home = self.client.home
        return _settings(home, stamp(str(home.config)), msgspec.json.encode(request.options))

    def place(self, request: Request) -> Place:
        settings, warning = self.settings(request)
        with suppress(OSError):  # On a full disk recall still works, and a capture says what is wrong.
            share_options(self.client.home, request.options | ({"distill": False} if warning else {}))
        if not (named := request.cwd or settings.project_root):
            raise Fault("This conversation has no folder. Set `projectRoot` to say which project it belongs to.")
        caller = identify(folder := _path(named), request.project)
        if is_folder_excluded(settings.exclude_projects, folder, caller):
            settings = replace(settings, enabled=False)
        agent, hidden = request.agent if request.session else None, self.is_incognito(request)
        return Place(settings, replace(caller, agent=agent, session=request.session, incognito=hidden), folder)

    def is_incognito(self, request: Request) -> bool:
        return request.session is not None and self.activity.inherit_incognito(request.session, request.parent)


def explain(error: Exception) -> str:
    """What to tell the user about an error."""
    if isinstance(error, Fault):
        return str(error)
    cause = error.strerror if isinstance(error, OSError) else getattr(error, "sqlite_errorname", None)
    return database_fault(error) or f"The hook failed ({cause or type(error).__name__}). Run `evolving-memory doctor`."


@lru_cache(maxsize=16)
def _settings(home: Home, _config_stamp: object, options: bytes) -> tuple[Settings, str | None]:
    given = msgspec.json.decode(options)
    return load_settings(home, given), refusal(home, given)


@lru_cache(maxsize=256)
def _path(folder: str) -> Path:
    if "\0" in folder:
        raise Fault("`cwd` is not a path.")
    # The agent sends the name as UTF-8, which the locale may not be.
    return Path(os.fsdecode(folder.encode())).expanduser()
