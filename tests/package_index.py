"""An index on loopback for npm and for pip, with versions 1.0.0 and 2.0.0 of one package, `left`."""

import base64
import hashlib
import http.server
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager

VERSIONS = ("1.0.0", "2.0.0")


def tarball(version):
    manifest = {"name": "left", "version": version, "bin": {"left": "cli.js"}}
    files = {"package.json": json.dumps(manifest), "cli.js": f"#!/usr/bin/env node\nconsole.log('left {version}')\n"}
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def wheel(version):
    info = f"left-{version}.dist-info"
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("left.py", f"print('left {version}')\n")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: left\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", f"left.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/RECORD,,\n")
    return data.getvalue()


def pages(url):
    found, releases, links = {}, {}, ""
    for version in VERSIONS:
        packed, built = f"/left/-/left-{version}.tgz", f"/left-{version}-py3-none-any.whl"
        found |= {packed: tarball(version), built: wheel(version)}
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(found[packed]).digest()).decode()
        dist = {"tarball": url + packed, "integrity": integrity}
        releases[version] = {"name": "left", "version": version, "bin": {"left": "cli.js"}, "dist": dist}
        links += f'<a href="{built}">{built[1:]}</a>'
    packument = {"name": "left", "dist-tags": {"latest": VERSIONS[-1]}, "versions": releases}
    return found | {"/left": json.dumps(packument).encode(), "/simple/left/": links.encode()}


@contextmanager
def package_index():
    """Yields its URL."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path in served else 404)
            self.send_header("Content-Type", "application/json" if self.path == "/left" else "text/html")
            self.send_header("Content-Length", str(len(served.get(self.path, b""))))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(served.get(self.path, b""))

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        served = pages(url)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()
