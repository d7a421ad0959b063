"""The routes. Nothing here logs a request's content, since that says what a person listens to."""

import logging
import secrets
import time
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import metadata
from typing import Any

from fastapi import FastAPI, HTTPException, Response
from fastapi import Request as Call
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import Field
from pydantic.json_schema import models_json_schema
from pydantic_core import from_json, to_json
from starlette.requests import ClientDisconnect

from seqrec_jobs.serving import metrics
from seqrec_jobs.serving.live import Live
from seqrec_jobs.serving.queue import BusyError, Queue
from seqrec_model.errors import RequestError
from seqrec_model.inference.requests import MAX_K, Request, Similar, checked, require_affordable
from seqrec_model.inference.session import Answer

log = logging.getLogger("seqrec")
MAX_BODY_BYTES, MAX_COST = 4 * 2**20, 1500
CLIENT_LEFT = 499
SCHEMAS = "#/components/schemas/{model}"
REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The request is malformed, or asks for too much work. `detail` says how"},
    401: {"description": "The token is missing or wrong"},
    413: {"description": f"The body is over {MAX_BODY_BYTES:,} bytes"},
    503: {"description": "Too much work is waiting. Try again"},
}


class Playlist(Request):
    """Seed tracks, and how long a playlist is wanted after them."""

    k: int = Field(default=30, ge=1, le=MAX_K)
    playlist: bool = True


KINDS: dict[str, type[Request | Similar]] = {
    "recommend": Request,
    "playlist": Playlist,
    "similar": Similar,
}


class Api:
    def __init__(self, live: Live, token: str, hosts: frozenset[str]) -> None:
        """Without a `token`, a request must be addressed to one of the `hosts`."""
        self.live, self.token, self.hosts, self.queue = live, token.encode(), hosts, Queue()

    def app(self, **options: Any) -> FastAPI:
        # FastAPI's own pages would load scripts from the internet.
        version = metadata.version("seqrec")
        app = FastAPI(title="seqrec", version=version, docs_url=None, redoc_url=None, **options)
        for name, kind in KINDS.items():
            content = {
                "application/json": {"schema": {"$ref": SCHEMAS.format(model=kind.__name__)}}
            }
            app.post(
                f"/{name}",
                name=name,
                response_model=Answer,
                responses=REFUSALS,
                openapi_extra={"requestBody": {"required": True, "content": content}},
            )(self._route(name))
        app.get("/health", summary="It is up")(self.health)
        app.get("/ready", summary="It has a model that answers")(self.health)
        app.get("/metrics", response_class=Response)(self.prometheus)
        _, schemas = models_json_schema(
            [(kind, "validation") for kind in KINDS.values()], ref_template=SCHEMAS
        )
        app.openapi()["components"]["schemas"] |= schemas["$defs"]
        return app

    async def health(self) -> dict[str, Any]:
        """The port opens only once a model has been loaded and tried."""
        version, behind = self.live.recommender.version, bool(self.live.problem)
        return {"status": "ok", "model_version": version, "behind": behind}

    async def prometheus(self, call: Call) -> Response:
        self._admit(call)
        metrics.observe(self.live)
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_LATEST)

    def _route(self, name: str) -> Callable[[Call], Awaitable[Response]]:
        seconds = metrics.SECONDS.labels(f"/{name}")

        async def route(call: Call) -> Response:
            start = time.perf_counter()
            try:
                status, content, headers = 200, await self._answer(KINDS[name], call), None
            except Exception as error:
                refusal = _refusal(error)
                status, headers = refusal.status_code, refusal.headers
                content = to_json({"detail": refusal.detail})
            metrics.REQUESTS.labels(f"/{name}", status).inc()
            seconds.observe(time.perf_counter() - start)
            return Response(content, status, headers, "application/json")

        return route

    async def _answer(self, kind: type[Request | Similar], call: Call) -> bytes:
        self._admit(call)
        asked, recommender = checked(kind, await _json(call)), self.live.recommender
        assert isinstance(asked, Request | Similar)
        require_affordable(cost := asked.cost(len(recommender.model.catalogue)), MAX_COST)
        work = (
            partial(recommender.similar, asked.track_id, asked.k)
            if isinstance(asked, Similar)
            else partial(recommender.answer, asked)
        )
        if (answer := await self.queue.run(work, cost, call.is_disconnected)) is None:
            raise ClientDisconnect
        if answer["unknown_tracks"]:
            metrics.UNKNOWN_TRACKS.inc(len(answer["unknown_tracks"]))
        return to_json(answer)

    def _admit(self, call: Call) -> None:
        if self.token:
            scheme, _, given = call.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self.token):
                ask = {"WWW-Authenticate": "Bearer"}
                raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`.", ask)
        elif call.url.hostname not in self.hosts:  # a web page can point its own name at loopback
            raise HTTPException(403, "To be reached by another name, it needs SEQREC_TOKEN set.")


async def _json(call: Call) -> Any:
    body, announced = bytearray(), int(call.headers.get("content-length", 0))
    async for piece in call.stream():
        body += piece
        if max(len(body), announced) > MAX_BODY_BYTES:
            raise HTTPException(413, f"A request may have {MAX_BODY_BYTES:,} bytes at most.")
    try:
        return from_json(body)
    except ValueError as error:
        raise RequestError(f"The body is not JSON: {error}") from None


def _refusal(error: Exception) -> HTTPException:
    match error:
        case HTTPException():
            return error
        case RequestError():
            return HTTPException(400, str(error))
        case BusyError():
            return HTTPException(503, "Too much work is waiting. Try again.", {"Retry-After": "1"})
        case ClientDisconnect():
            return HTTPException(CLIENT_LEFT, "The client has left.")
    where = "".join(traceback.format_tb(error.__traceback__))  # its message may quote the request
    log.error("A request failed with %s at\n%s", type(error).__name__, where)
    return HTTPException(500, f"The request failed with {type(error).__name__}. See the log.")
