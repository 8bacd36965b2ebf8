"""Just enough of an S3 client for moto, since boto3 takes too long to import for every `aws` call."""

import html
import re
import socket
from urllib.parse import quote, urlsplit

AUTHORIZATION = "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/s3/aws4_request, SignedHeaders=host"


class S3Error(Exception):
    pass


class S3:
    def __init__(self, endpoint, bucket):
        self.address, self.bucket = urlsplit(endpoint), bucket

    def request(self, method, path="", body=b""):
        head = (
            f"{method} /{self.bucket}{path} HTTP/1.0\r\nHost: {self.address.netloc}\r\n"
            f"Authorization: {AUTHORIZATION}, Signature=0\r\nContent-Length: {len(body)}\r\n"
            "Content-Type: application/octet-stream\r\n\r\n"
        )
        with socket.create_connection((self.address.hostname, self.address.port)) as link:
            link.sendall(head.encode() + body)
            head, _, body = link.makefile("rb").read().partition(b"\r\n\r\n")
        if not head.split()[1].startswith(b"2"):
            raise S3Error((re.findall(r"<Code>(\w+)", body.decode()) or ["404"])[0])
        return body

    def put(self, key, body=b"x"):
        self.request("PUT", "/" + quote(key), body.encode() if isinstance(body, str) else body)

    def get(self, key):
        return self.request("GET", "/" + quote(key))

    def delete(self, key):
        self.request("DELETE", "/" + quote(key))

    def keys(self, prefix=""):
        text = self.request("GET", f"?list-type=2&max-keys=100000&prefix={quote(prefix)}").decode()
        return [html.unescape(key) for key in re.findall("<Key>(.*?)</Key>", text)]
