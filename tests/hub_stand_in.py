"""Enough of the Hub's HTTP API, on loopback, for the real client to create, commit, upload to and download from."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "stand-in-token"
LFS_FROM_BYTES = 100_000


@contextmanager
def serving(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def hub():
    with serving(_Handler) as server:
        server.repos, server.commits, server.blobs, server.fault = {}, {}, {}, None
        yield server


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, repo = urlsplit(self.path).path, "([^/]+/[^/]+)"
        for pattern, route in {
            "/api/repos/create": self.create,
            "/api/validate-yaml": lambda: self.reply({}),
            "/lfs/(.+)": self.upload,
            rf"/{repo}\.git/info/lfs/objects/batch": self.batch,
            f"/api/models/{repo}/branch/(.+)": self.branch,
            f"/api/models/{repo}/preupload/(.+)": self.preupload,
            f"/api/models/{repo}/commit/(.+)": self.commit,
            f"/api/models/{repo}/tree/([^/]+)": self.tree,
            f"/api/models/{repo}(?:/revision/(.+))?": self.info,
            f"/{repo}/resolve/([^/]+)/(.+)": self.resolve,
        }.items():
            if match := re.fullmatch(pattern, path):
                parts = [unquote(part or "main") for part in match.groups()]
                if len(parts) > 1 and parts[0] not in self.server.repos:
                    return self.refuse(404, "RepoNotFound")
                if len(parts) > 1 and route != self.branch and self.sha(*parts[:2]) not in self.server.commits:
                    return self.refuse(404, "RevisionNotFound")
                return route(*parts)
        self.refuse(404, "EntryNotFound")

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def create(self):
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.refuse(401, "Invalid credentials")
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        self.server.commits["0" * 40] = {"files": {}}
        private = asked.get("private") or asked.get("visibility") == "private"
        self.server.repos.setdefault(name, {"private": private, "branches": {"main": "0" * 40}})
        self.reply({"url": f"{self.server.url}/{name}"})

    def branch(self, repo, name):
        self.server.repos[repo]["branches"].setdefault(name, self.sha(repo, "main"))
        self.reply({})

    def preupload(self, *_):
        modes = {file["path"]: file["size"] > LFS_FROM_BYTES for file in json.loads(self.body)["files"]}
        files = [{"path": path, "uploadMode": "lfs" if big else "regular"} for path, big in modes.items()]
        self.reply({"files": [file | {"shouldIgnore": False} for file in files]})

    def batch(self, _):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{each['oid']}"}}
        self.reply({"transfer": "basic", "objects": objects})

    def upload(self, oid):
        if self.server.fault == "refuse":
            return self.refuse(403, "Storage quota exceeded")
        self.server.blobs[oid] = self.body
        self.reply({})

    def commit(self, repo, branch):
        if self.server.fault == "hang up":
            return
        header, *entries = (json.loads(line)["value"] for line in self.body.splitlines())
        files = dict(self.files(repo, branch))
        for entry in entries:
            files[entry["path"]] = (
                self.server.blobs[entry["oid"]] if "oid" in entry else base64.b64decode(entry["content"])
            )
        sha = hashlib.sha1(self.body + repo.encode()).hexdigest()
        self.server.commits[sha] = {"files": files, "message": header["summary"]}
        self.server.repos[repo]["branches"][branch] = sha
        self.reply({"commitUrl": f"{self.server.url}/{repo}/commit/{sha}", "commitOid": sha})

    def info(self, repo, revision):
        siblings = [{"rfilename": name} for name in self.files(repo, revision)]
        private = self.server.repos[repo]["private"]
        self.reply({"id": repo, "sha": self.sha(repo, revision), "private": private, "siblings": siblings})

    def tree(self, repo, revision):
        files = self.files(repo, revision).items()
        self.reply([{"type": "file", "path": name, "size": len(held), "oid": _hash(held)} for name, held in files])

    def resolve(self, repo, revision, name):
        commit = {"X-Repo-Commit": self.sha(repo, revision)}
        if (held := self.files(repo, revision).get(name)) is None:
            return self.reply({}, 404, commit | {"X-Error-Code": "EntryNotFound"})
        self.reply(held, 200, commit | {"ETag": f'"{_hash(held)}"'})

    def sha(self, repo, revision):
        return self.server.repos[repo]["branches"].get(revision, revision)

    def files(self, repo, revision):
        return self.server.commits[self.sha(repo, revision)]["files"]

    def refuse(self, status, error):
        self.reply({"error": error}, status, {"X-Error-Code": error, "X-Error-Message": error})

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _hash(content):
    return hashlib.sha256(content).hexdigest()
