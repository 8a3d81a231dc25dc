"""Whether a configure may download what it declares. With no network, CMake itself tries for minutes."""

import os
import re
import socket
from collections.abc import Sequence
from functools import cache

from everybuild.buildsystems.backend import ConfigureError
from everybuild.model import Note

DISCONNECTED = "FETCHCONTENT_FULLY_DISCONNECTED"
NEEDS_THE_NETWORK = "It needs the network: fetch its dependencies first, and name them in [build] configure-args"

_HOST = re.compile(r"(?:(?:https?|ftp|git|ssh)://(?:[^/@]*@)?|\w+@)([\w.-]+)[:/]")


def hosts_in(args: Sequence[str]) -> list[str]:
    return [found[1] for found in map(_HOST.match, ";".join(args).split(";")) if found]


def without_network(hosts: Sequence[str]) -> ConfigureError:
    return ConfigureError(Note("", 0, f"it downloads from {', '.join(hosts)}"), "machine", NEEDS_THE_NETWORK)


@cache
def may_answer(host: str) -> bool:
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return True
    try:
        return bool(socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return False
