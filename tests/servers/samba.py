"""Samba's file server, with SMB 2 and 3."""

from pathlib import Path

from . import process, programs
from .process import LOOPBACK
from .sandbox import USER, Sandbox

CONFIG = """\
[global]
server role = standalone server
netbios name = HOWDAH
interfaces = {host}
bind interfaces only = yes
smb ports = {port}
disable netbios = yes
multicast dns register = no
load printers = no
disable spoolss = yes
printcap name = /dev/null
usershare path =
# Its helpers are looked for where Debian installs them. Only listing the shares needs them.
rpc start on demand helpers = no
private dir = {state}
lock directory = {state}
state directory = {state}
cache directory = {state}
pid directory = {state}
ncalrpc dir = {state}/rpc
log file = {state}/log
read only = no

[data]
path = {root}

[encrypted]
path = {root}
server smb encrypt = required

[full]
path = {full}
"""


def start(folder: Path) -> dict[str, str]:
    [port] = process.free_ports(1)
    full, state, config = folder / "full", folder / "state", folder / "smb.conf"
    sandbox = Sandbox(folder, full)
    state.mkdir()
    config.write_text(
        CONFIG.format(host=LOOPBACK, port=port, state=state, root=sandbox.root, full=full)
    )
    use_config = f"--configfile={config}"

    add_user = [
        *("sh", "-c", 'printf "%s\\n" "$PASSWORD" "$PASSWORD" | "$@"', "sh"),
        *programs.on_debian("usr/bin/pdbedit"),
        *(use_config, "--create", "--password-from-stdin", f"--user={USER}"),
    ]
    env = {"PASSWORD": sandbox.password}
    process.spawn("pdbedit", folder, sandbox.as_user(add_user), env).finish()
    smbd = [
        *programs.on_debian("usr/sbin/smbd"),
        *(use_config, "--foreground", "--no-process-group", "--debug-stdout"),
        f"--log-basename={state}",
    ]
    daemon = process.spawn("smbd", folder, sandbox.as_user(smbd), {})
    process.wait_until(lambda: process.listens(port), daemon)

    client = [
        *programs.on_debian("usr/bin/smbclient"),
        *(f"//{LOOPBACK}/data", use_config, f"--port={port}", "--use-kerberos=off"),
        *(f"--user={USER}%{sandbox.password}", "-c"),
    ]
    return {
        "url": f"smb://{LOOPBACK}:{port}",
        "share": "data",
        "encrypted_share": "encrypted",
        "full_share": "full",
        "user": USER,
        "password": sandbox.password,
        "root": str(sandbox.root),
        "client": programs.write_script(folder / "client", client),
    }
