"""nginx, which serves files with GET and takes them with PUT."""

import secrets
from pathlib import Path
from string import Template

from . import process, programs, tls
from .process import LOOPBACK
from .sandbox import USER, Sandbox


class _Config(Template):
    delimiter = "@"  # nginx has its own use for $.


CONFIG = _Config("""\
daemon off;
pid own/pid;
error_log nginx.log;
events { worker_connections 1000; }
http {
    client_body_temp_path own/body;
    proxy_temp_path own/proxy;
    fastcgi_temp_path own/fastcgi;
    uwsgi_temp_path own/uwsgi;
    scgi_temp_path own/scgi;
    log_format plain escape=none '$request_method $request_uri';
    log_format authorization escape=none '$request_method $request_uri $http_authorization';

    root root;
    default_type application/octet-stream;
    sendfile on;
    dav_methods PUT DELETE;
    dav_access user:rw all:r;
    create_full_put_path on;
    client_max_body_size 0;

    # From the raw address, so that a redirect keeps its escapes and its query.
    map $request_uri $rest { ~^/[^/]+/(.*)$ $1; }

    server {
        listen @host:@plain;
        listen @host:@secure ssl;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate "@certificate";
        ssl_certificate_key "@key";
        access_log access.log plain;

        location / { return 404; }
        location /open/ { }
        location /basic/ {
            auth_basic howdah;
            auth_basic_user_file users;
        }
        location /bearer/ {
            if ($http_authorization != "Bearer @token") { return 401; }
        }
        location /moved/ { return 307 $scheme://$http_host/basic/$rest; }
        location /away/ { return 307 http://@host:@away/open/$rest; }
    }
    server {
        listen @host:@away;
        access_log away.log authorization;

        location / { return 404; }
        location /open/ { }
    }
}
""")


def start(folder: Path) -> dict[str, str]:
    plain, secure, away = ports = process.free_ports(3)
    sandbox, pem, token = Sandbox(folder), tls.create_pem(folder), secrets.token_hex(16)
    (folder / "own").mkdir()
    for name in ("open", "basic", "bearer"):
        (sandbox.root / name).mkdir()
    (folder / "users").write_text(f"{USER}:{{PLAIN}}{sandbox.password}\n")
    (folder / "nginx.conf").write_text(
        CONFIG.substitute(
            host=LOOPBACK,
            plain=plain,
            secure=secure,
            away=away,
            certificate=pem.certificate,
            key=pem.key,
            token=token,
        )
    )
    nginx = [*programs.on_debian("usr/sbin/nginx"), "-p", str(folder), "-c", "nginx.conf"]
    daemon = process.spawn("nginx", folder, sandbox.as_user([*nginx, "-e", "stderr"]), {})
    process.wait_until(lambda: all(map(process.listens, ports)), daemon)
    return {
        "url": f"http://{LOOPBACK}:{plain}",
        "tls_url": f"https://{LOOPBACK}:{secure}",
        "away_url": f"http://{LOOPBACK}:{away}",
        "ca_file": str(pem.ca_file),
        "root": str(sandbox.root),
        "user": USER,
        "password": sandbox.password,
        "token": token,
        "access_log": str(folder / "access.log"),
        "away_log": str(folder / "away.log"),
    }
