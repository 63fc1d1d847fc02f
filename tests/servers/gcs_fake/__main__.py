"""Serve until killed. The one argument is a JSON file of the settings in `servers.gcs`."""

import json
import sys
from pathlib import Path

from ..process import LOOPBACK
from .bucket import Bucket
from .tokens import Verifier
from .web import Server

if __name__ == "__main__":
    settings = json.loads(Path(sys.argv[1]).read_text())
    verifier = Verifier(json.loads(Path(settings["service_account"]).read_text()))
    address = (LOOPBACK, settings["port"])
    Server(address, verifier, Bucket(settings["bucket"]), settings["storage"]).serve_forever()
