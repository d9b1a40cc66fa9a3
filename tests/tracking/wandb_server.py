"""A stand-in for W&B's server, on loopback, that the real client can log to.

It answers the requests that the client makes for tune_rl, as the client's own queries spell them.
"""

import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from tests.tracking.readback import Run, by_trial
from tests.tracking.servers import free_port

USER = "ada"
_STATES = {None: "running", 0: "finished", 1: "failed", 255: "killed"}


class Refusal(Exception):
    """An HTTP status and its message."""


class WandbServer:
    """`intercept(operation, run)` comes before each answer, and may wait or raise a `Refusal`.

    An operation is a GraphQL one, "history" or "upload"; `run` is the name shown for the run.
    """

    def __init__(self):
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self.intercept = lambda operation, run: None
        self.runs, self.artifacts, self.reports = {}, [], []
        self._deleted = set()
        self.strays = []  # requests that were meant for another host
        self._port, self._server = port, None
        proxies = dict.fromkeys(("http_proxy", "https_proxy"), self.url)
        proxies["no_proxy"] = "127.0.0.1"
        self.environment = {
            "WANDB_MODE": "online",
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": "k" * 40,
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_X_DISABLE_STATS": "true",
            "WANDB_X_DISABLE_META": "true",
            **proxies,  # so that whatever else the client might ask for ends here too
            **{name.upper(): value for name, value in proxies.items()},
        }

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._server.owner, self._server.handle_error = self, lambda *client: None
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def stop(self):
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()

    def read_back(self):
        """The runs by trial id, as the other readers give them. `files` holds their bytes."""
        runs = []
        for name, held in self.runs.items():
            state = _STATES[held["exit"]].upper()
            run = Run(name, held["displayName"], state, held["groupName"], tags=held["tags"])
            run.facts = json.loads(held["summary"])
            for row in map(json.loads, held["history"]):
                for key, value in row.items():
                    run.series[key].append((row.get("env_steps"), value))
            for artifact in self.artifacts:
                if artifact["runName"] == name and artifact["state"] == "COMMITTED":
                    aliases = {alias["alias"] for alias in artifact["aliases"]} - {"latest"}
                    for prefix in [f"checkpoints/{alias}/" for alias in aliases] or [""]:
                        run.files |= {prefix + k: v for k, v in artifact["files"].items()}
            runs.append(run)
        return by_trial(runs)

    def delete(self, name):
        del self.runs[name]
        self._deleted.add(name)

    def upload(self, path, content):
        kind, owner, name = path.strip("/").split("/", 2)
        if kind == "artifact":
            artifact = self.artifacts[int(owner)]
            self._intercept("upload", artifact["runName"])
            artifact["files"][unquote(name)] = content

    def stream(self, name, request):
        self._intercept("history", name)
        run, files = self.runs[name], request.get("files") or {}
        if part := files.get("wandb-history.jsonl"):
            run["history"][part["offset"] : part["offset"] + len(part["content"])] = part["content"]
        if part := files.get("wandb-summary.json"):
            run["summary"] = part["content"][-1]
        if request.get("complete"):
            run["exit"] = request.get("exitcode", 0)
        return {"exitcode": None, "limits": {}}

    def query(self, request):
        operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
        given = request.get("variables") or {}
        given = defaultdict(lambda: None, given | given.get("input", {}))
        self._intercept(operation, given["runName"] or given["name"], given["displayName"])
        if answer := getattr(self, f"_{operation}", None):
            return answer(given)
        teams = {"edges": []}
        user = {
            "id": "1",
            "entity": USER,
            "username": USER,
            "name": USER,
            "email": "",
            "admin": False,
        }
        user |= {"flags": "{}", "deletedAt": None, "apiKeys": teams, "teams": teams}
        return {"viewer": user, "serverInfo": {"features": []}, "project": None}

    def _intercept(self, operation, name, shown=None):
        self.intercept(operation, shown or self.runs.get(name, {}).get("displayName") or "")

    def _bucket(self, name):
        if not (run := self.runs.get(name)):
            return None
        return {
            "id": name,
            "name": name,
            "projectId": "1",
            "project": {"id": "1", "name": run["project"], "entity": {"id": "1", "name": USER}},
            **{key: run[key] for key in ("displayName", "config", "tags")},
            "state": _STATES[run["exit"]],
            "summaryMetrics": run["summary"],
            "historyLineCount": len(run["history"]),
            "historyTail": json.dumps(run["history"][-1:]),
            "logLineCount": 0,
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "wandbConfig": '{"t": {}}',
        }

    def _UpsertBucket(self, given):
        if given["entity"] not in (None, "", USER):
            raise Refusal(404, f"entity {given['entity']} not found during upsertBucket")
        name = given["name"] or given["id"]
        if name in self._deleted:
            raise Refusal(409, f"run {name} was previously created and deleted")
        new = {"history": [], "summary": "{}", "config": "{}", "tags": [], "displayName": None}
        run = self.runs.setdefault(name, new | {"exit": None})
        kept = ("displayName", "groupName", "config", "tags", "project")
        run |= {key: given[key] for key in kept if given[key] is not None}
        return {"upsertBucket": {"bucket": self._bucket(name), "inserted": True}}

    def _RunResumeStatus(self, given):
        project = {"id": "1", "name": given["project"], "entity": {"id": "1", "name": USER}}
        return {"model": project | {"bucket": self._bucket(given["name"])}}

    def _Run(self, given):
        return {"project": {"run": self._bucket(given["name"])}}

    def _DeleteRun(self, given):
        del self.runs[given["id"]]
        return {"deleteRun": {"clientMutationId": None}}

    def _CreateRunFiles(self, given):
        files = [{"name": n, "uploadUrl": f"{self.url}/run/0/{quote(n)}"} for n in given["files"]]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}

    def _CreateArtifact(self, given):
        self.artifacts.append(artifact := given | {"state": "PENDING", "files": {}})
        number = next(i for i, other in enumerate(self.artifacts) if other is artifact)
        made = {"id": str(number), "state": "PENDING", "artifactSequence": {"latestArtifact": None}}
        return {"createArtifact": {"artifact": made}}

    def _CreateArtifactManifest(self, given):
        file = {"id": "1", "uploadUrl": f"{self.url}/manifest/0/file", "uploadHeaders": []}
        manifest = {"artifactManifest": {"id": "1", "file": file}}
        return {"createArtifactManifest": manifest, "updateArtifactManifest": manifest}

    _UpdateArtifactManifest = _CreateArtifactManifest

    def _CreateArtifactFiles(self, given):
        edges = []
        for file in given["artifactFiles"]:
            url = f"{self.url}/artifact/{file['artifactID']}/{quote(file['name'])}"
            node = {"uploadUrl": url, "uploadHeaders": [], "artifact": {"id": file["artifactID"]}}
            edges.append({"node": node})
        return {"createArtifactFiles": {"files": {"edges": edges}}}

    def _CommitArtifact(self, given):
        self.artifacts[int(given["artifactID"])]["state"] = "COMMITTED"
        return {"commitArtifact": {"artifact": {"id": given["artifactID"], "digest": ""}}}

    def _ArtifactByID(self, given):
        held = self.artifacts[int(given["id"])]
        unknown = ["description", "metadata", "historyStep", "commitHash", "updatedAt", "aliases"]
        artifact = dict.fromkeys(unknown) | {
            "id": given["id"],
            "artifactSequence": {"name": held["artifactCollectionName"], "project": None},
            "artifactType": {"name": held["artifactTypeName"]},
            "versionIndex": 0,
            "ttlDurationSeconds": -1,
            "ttlIsInherited": True,
            "tags": [],
            "state": held["state"],
            "size": sum(map(len, held["files"].values())),
            "fileCount": len(held["files"]),
            "digest": held["digest"],
            "createdAt": "2026-01-01T00:00:00",
        }
        return {"artifact": artifact}

    def _GetProjects(self, given):
        node = {
            "id": "1",
            "name": "tune-rl",
            "entityName": USER,
            "isBenchmark": False,
            "user": None,
        }
        edges = [{"node": node | {"createdAt": "2026-01-01T00:00:00"}}]
        return {"models": {"pageInfo": {"endCursor": None, "hasNextPage": False}, "edges": edges}}

    def _upsertView(self, given):
        self.reports.append(given)
        project = {"id": "1", "name": given["projectName"], "entityName": USER}
        view = {key: given[key] for key in ("name", "displayName", "description", "spec", "type")}
        return {"upsertView": {"view": view | {"id": "1", "project": project}, "inserted": True}}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        owner = self.server.owner
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = 200, {}
        try:
            if not self.path.startswith("/"):  # as a proxy is asked
                owner.strays.append(self.path)
                raise Refusal(403, "not this server")
            if self.command == "PUT":
                owner.upload(self.path, content)
            elif self.path.endswith("/file_stream"):
                answer = owner.stream(self.path.split("/")[-2], json.loads(content))
            elif self.path.endswith("/graphql"):
                answer = {"data": owner.query(json.loads(content))}
        except Refusal as refusal:
            status, answer = refusal.args[0], {"errors": [{"message": refusal.args[1]}]}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_CONNECT = answer

    def log_message(self, *arguments):
        pass
