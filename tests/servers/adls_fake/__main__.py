"""Serve until killed. The one argument is a JSON file of the settings in `servers.adls`."""

import json
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

from . import web
from .gen1 import Gen1
from .gen2 import Gen2
from .gen2_auth import Gatekeeper
from .oauth import Authority


def main(settings: dict[str, str]) -> None:
    authority = Authority(settings["tenant_id"], settings["client_id"], settings["client_secret"])
    gatekeeper = Gatekeeper(settings["account"], settings["key"], authority)
    services: dict[str, web.Service] = {
        "authority": authority.answer,
        "endpoint": Gen2(settings["account"], settings["filesystem"], gatekeeper).answer,
        "gen1_endpoint": Gen1(authority).answer,
    }
    for name, service in services.items():
        url = urlsplit(settings[name])
        assert url.hostname and url.port
        server = web.Server((url.hostname, url.port), service)
        threading.Thread(target=server.serve_forever).start()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
