"""Stand-ins on loopback for the Hugging Face Hub, a file server and W&B. The clients are real."""

import base64
import gzip
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_" + "a1B2" * 9


@dataclass
class Repository:
    files: dict
    gated: bool = False
    private: bool = False
    claimed: dict = field(default_factory=dict)
    """Sizes to report instead of the true ones."""
    history: dict = field(default_factory=dict)

    def commit(self):
        sha = hashlib.sha1(repr(self.files).encode()).hexdigest()
        self.history[sha] = dict(self.files)
        return sha


class Server(ThreadingHTTPServer):
    """`repositories` are named "models/org/name" or "datasets/org/name"."""

    def __init__(self, address="127.0.0.1"):
        super().__init__((address, 0), Handler)
        self.url = f"http://{address}:{self.server_port}"
        self.repositories, self.plain, self.requests, self.bodies = {}, {}, [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, name, files, **more):
        encoded = {n: text.encode() if isinstance(text, str) else text for n, text in files.items()}
        self.repositories[name] = Repository(encoded, **more)
        return self.repositories[name]

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def handle_any(self):
        url = urlsplit(self.path)
        path, self.query = unquote(url.path), parse_qs(url.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            self.body = gzip.decompress(self.body)
        self.server.requests.append(f"{self.command} {path}")
        self.server.bodies.append(self.body)
        self.authorised = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path in self.server.plain:
            content, headers = self.server.plain[path]
            return self.reply(content, **headers)
        if path == "/graphql":
            return self.reply({"data": self.wandb_answer(json.loads(self.body))})
        if path.startswith(("/files/", "/upload/")):
            return self.reply({})
        if path == "/api/repos/create":
            return self.create(json.loads(self.body))
        api = re.fullmatch(r"/api/(\w+/[^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?", path)
        file = re.fullmatch(r"/(datasets/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        if api:
            return self.repository(*api.groups())
        if file:
            return self.repository(f"{file[1] or 'models/'}{file[2]}", "file", file[3], file[4])
        return self.reply({}, 404, X_Error_Code="RepoNotFound")

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def create(self, request):
        if not self.authorised:
            return self.reply({"error": "Invalid username or password."}, 401)
        kind = f"{request.get('type') or 'model'}s"
        name = f"{request['organization']}/{request['name']}"
        answer = {"url": f"{self.server.url}/{'datasets/' * (kind == 'datasets')}{name}"}
        if f"{kind}/{name}" in self.server.repositories:
            return self.reply(answer, 409)
        private = request.get("private") or request.get("visibility") == "private"
        self.server.add(f"{kind}/{name}", {}, private=private)
        return self.reply(answer)

    def repository(self, name, action, revision, rest):
        found = self.server.repositories.get(name)
        if not found or (found.private and not self.authorised):
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        sha = found.commit() if revision in (None, "main") else revision
        if (files := found.history.get(sha)) is None:
            return self.reply({}, 404, X_Error_Code="RevisionNotFound")
        if action in (None, "revision"):
            siblings = [{"rfilename": each} for each in files]
            info = {"id": name.partition("/")[2], "sha": sha, "private": found.private}
            return self.reply(info | {"siblings": siblings})
        if action in ("tree", "paths-info"):
            return self.reply(self.listing(found, files, action, rest))
        if action == "preupload":
            asked = json.loads(self.body)["files"]
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            return self.reply({"files": [{"path": each["path"], **mode} for each in asked]})
        if action == "commit":
            for line in map(json.loads, self.body.splitlines()):
                if line["key"] == "file":
                    found.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            url = f"{self.server.url}/{name.removeprefix('models/')}/commit/{found.commit()}"
            return self.reply({"commitUrl": url, "commitOid": found.commit()})
        if found.gated and not self.authorised:
            return self.reply({}, 401, X_Error_Code="GatedRepo")
        if action != "file" or rest not in files:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
        return self.reply(
            files[rest], ETag=hashlib.sha1(files[rest]).hexdigest(), X_Repo_Commit=sha
        )

    def listing(self, found, files, action, folder):
        folders = {name.rpartition("/")[0] for name in files} - {""}
        entries = [{"type": "directory", "path": name, "oid": "0"} for name in folders] + [
            {"type": "file", "path": name, "size": found.claimed.get(name, len(data)), "oid": "0"}
            for name, data in files.items()
        ]
        if action == "paths-info":
            return [e for e in entries if e["path"] in parse_qs(self.body.decode())["paths"]]
        if self.query.get("recursive", [""])[0].lower() in ("true", "1"):
            return [entry for entry in entries if entry["path"].startswith(folder)]
        return [entry for entry in entries if entry["path"].rpartition("/")[0] == folder]

    def wandb_answer(self, request):
        given = request.get("variables") or {}
        if "upsertBucket" in request["query"]:
            project = {"name": given.get("project") or "p", "entity": {"name": "team"}}
            return {
                "upsertBucket": {
                    "bucket": {"id": "1", "name": given.get("name"), "project": project}
                }
            }
        if "createRunFiles" in request["query"]:
            files = [
                {"name": n, "uploadUrl": f"{self.server.url}/upload/{n}"} for n in given["files"]
            ]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        return {"viewer": {"id": "1", "entity": "team", "username": "user", "flags": "{}"}}
