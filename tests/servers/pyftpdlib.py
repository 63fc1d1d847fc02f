"""pyftpdlib: a second dialect of FTP, which has MLSD and gives a wrong address in PASV replies."""

from pathlib import Path

from . import process, programs
from .process import LOOPBACK
from .sandbox import USER, Sandbox

# As from a server behind NAT. Nothing listens there.
WRONG_ADDRESS = "127.0.0.99"


def start(folder: Path) -> dict[str, str]:
    [port] = process.free_ports(1)
    sandbox = Sandbox(folder)
    command = [
        # Isolated, so that the caller's PYTHONPATH and packages stay out.
        *(programs.conda("python3"), "-I", "-m", "pyftpdlib"),
        *("--interface", LOOPBACK, "--port", str(port), "--nat-address", WRONG_ADDRESS),
        *("--username", USER, "--password", sandbox.password),
        *("--directory", str(sandbox.root), "--write"),
    ]
    daemon = process.spawn("pyftpdlib", folder, sandbox.as_user(command), {})
    process.wait_until(lambda: process.listens(port), daemon)
    return {
        "url": f"ftp://{LOOPBACK}:{port}",
        "user": USER,
        "password": sandbox.password,
        "root": str(sandbox.root),
    }
