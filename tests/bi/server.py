"""A throwaway Superset on loopback, and a client of its API."""

import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import requests


class Api:
    """Logged in as the administrator, whose password lasts for one run."""

    def __init__(self, url: str, password: str) -> None:
        self.url, self.password = url, password
        self.session = requests.Session()
        self.session.trust_env = False
        login = {"username": "admin", "password": password, "provider": "db"}
        token = self.call("POST", "security/login", login)["access_token"]
        self.session.headers["Authorization"] = f"Bearer {token}"

    def call(self, method: str, path: str, body: dict | None = None) -> dict:
        response = self.session.request(method, f"{self.url}/api/v1/{path}", json=body, timeout=120)
        if not response.ok:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text}")
        return response.json()


@contextlib.contextmanager
def superset(log: Path) -> Iterator[Api]:
    with (
        tempfile.TemporaryDirectory() as home,
        socket.create_server(("127.0.0.1", 0)) as listener,
        log.open("w") as output,
    ):
        settings = Path(home, "settings.py")
        settings.write_text(f"SECRET_KEY = {secrets.token_hex()!r}\nWTF_CSRF_ENABLED = False\n")
        options = {
            "env": os.environ | {"SUPERSET_HOME": home, "SUPERSET_CONFIG_PATH": str(settings)},
            "stdout": output,
            "stderr": output,
        }
        password = secrets.token_hex()
        administrator = ["--username=admin", f"--password={password}", "--email=admin@localhost"]
        administrator += ["--firstname=Test", "--lastname=Run"]
        for command in (["db", "upgrade"], ["fab", "create-admin", *administrator], ["init"]):
            subprocess.run(["superset", *command], check=True, **options)

        # The socket already listens, so the first request simply waits for the server.
        serve = ["gunicorn", f"--bind=fd://{listener.fileno()}", "--threads=4", "--timeout=120"]
        server = subprocess.Popen(
            [*serve, "superset.app:create_app()"], pass_fds=[listener.fileno()], **options
        )
        try:
            yield Api(f"http://127.0.0.1:{listener.getsockname()[1]}", password)
        finally:
            server.terminate()
            server.wait()
