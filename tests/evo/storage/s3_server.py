"""An S3-compatible server on loopback: MinIO, with its console and its update check off."""

import os
import socket
import subprocess

ACCESS_KEY, SECRET_KEY = "TESTACCESSKEY", "test/secret+key"
BUCKET = "runs"


class S3Server:
    def __init__(self, directory):
        self._directory = directory
        (directory / "data" / BUCKET).mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._address = f"127.0.0.1:{listener.getsockname()[1]}"

    def start(self):
        self._process = subprocess.Popen(
            ["minio", "server", "--address", self._address, self._directory / "data"],
            env={
                "PATH": os.environ["PATH"],
                "HOME": str(self._directory),
                "MINIO_ROOT_USER": ACCESS_KEY,
                "MINIO_ROOT_PASSWORD": SECRET_KEY,
                "MINIO_BROWSER": "off",
                "MINIO_UPDATE": "off",
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert any(f"API: http://{self._address}" in line for line in self._process.stdout)

    def stop(self):
        self._process.kill()
        self._process.communicate()

    def format_uri(self, prefix, secret_key=None):
        """Always name the endpoint and the region, so that the client contacts no other host."""
        user_info = f"{ACCESS_KEY}:{secret_key}@" if secret_key else ""
        query = f"endpoint_override={self._address}&scheme=http&region=us-east-1"
        return f"s3://{user_info}{BUCKET}/{prefix}?{query}"
