"""The requests that the page makes. Only those under `save/` write, and all run off the event loop."""

import unicodedata
from typing import Annotated, Literal

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, Field

from annotate.review.audit import MAX_AUDIT_SIZE, best_case
from annotate.review.desk import Desk, Query, Verdict, VerdictOnObject
from annotate.review.queue.pages import View
from annotate.review.server import presenting, tiles
from annotate.review.server.presenting import MAX_PAGE_SIZE
from annotate.review.verdicts import ShownAs


def _tidy_name(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not 1 <= len(name) <= 60 or any(unicodedata.category(letter) == "Cc" for letter in name):
        raise ValueError("a name has 1 to 60 printable characters")
    return name


Instant = Annotated[int, Field(ge=-(2**53), le=2**53)]
Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]


class Asking(BaseModel):
    reviewer: Annotated[str, AfterValidator(_tidy_name)]
    tab: str = Field("", max_length=64)
    request: str | None = Field(None, max_length=64)


class ForStatus(Asking):
    query: Query = Query()


class ForPage(ForStatus):
    size: int = Field(48, ge=1, le=MAX_PAGE_SIZE)
    showing: list[str] = Field([], max_length=MAX_PAGE_SIZE)
    passed: list[str] = Field([], max_length=80_000)
    cursor: int = Field(0, ge=0, lt=2**31)


class ForTiles(Asking):
    view: View = "queue"
    ids: list[str] = Field(max_length=MAX_PAGE_SIZE)
    free_only: bool = False


class ForSample(Asking):
    view: View = "queue"
    id: str = Field(max_length=200)


class ForScene(ForSample):
    box_us: Instant


class ForBox(ForSample):
    stamp: str
    xyxy: tuple[Coordinate, Coordinate, Coordinate, Coordinate]
    label: str = Field(max_length=300)
    box_us: Instant
    is_new: bool = False

    @property
    def new_at_us(self) -> int | None:
        return self.box_us if self.is_new else None


class Answer(BaseModel):
    """A verdict on a tile. A sample's says how it was `shown`, and an object's which of its samples were `seen`."""

    id: str
    stamp: str
    label: str | None
    reason: str | None = None
    shown: ShownAs = "unreviewed"
    seen: tuple[str, ...] = ()


class ForVerdicts(Asking):
    verdicts: list[Answer] = Field(min_length=1, max_length=MAX_PAGE_SIZE)
    whole_object: bool = False


class ForAudit(Asking):
    size: int


def reading_routes(desk: Desk) -> APIRouter:
    routes = APIRouter()

    @routes.post("/status")
    def status(ask: ForStatus) -> JSONResponse:
        with desk.lock:
            desk.holds.heard_from(ask.reviewer, ask.tab or ask.reviewer)
        return JSONResponse(presenting.status(desk, ask.reviewer, ask.query))

    @routes.post("/leave")
    def leave(ask: Asking) -> JSONResponse:
        with desk.lock:
            desk.holds.leave(ask.tab or ask.reviewer)
        return JSONResponse({})

    @routes.post("/page")
    def page(ask: ForPage) -> JSONResponse:
        found = desk.page(ask.reviewer, ask.query, ask.size, ask.passed, ask.cursor, tab=ask.tab, showing=ask.showing)
        counts = {"matching": found.matching, "elsewhere": found.elsewhere, "cursor": found.cursor}
        return JSONResponse(counts | {"tiles": tiles.tiles(desk, ask.reviewer, ask.query.view, found.ids)})

    @routes.post("/tiles")
    def named_tiles(ask: ForTiles) -> JSONResponse:
        with desk.lock:
            held = desk.holds.of_others(ask.reviewer) if ask.free_only else set()
        return JSONResponse({"tiles": tiles.tiles(desk, ask.reviewer, ask.view, [e for e in ask.ids if e not in held])})

    @routes.post("/reconstructions")
    def reconstructions(ask: ForTiles) -> JSONResponse:
        return JSONResponse(tiles.reconstructions(desk, ask.ids))

    @routes.post("/neighbours")
    def neighbours(ask: ForSample) -> JSONResponse:
        return JSONResponse(tiles.neighbours(desk, ask.reviewer, ask.view, ask.id))

    @routes.post("/scene")
    def scene(ask: ForScene) -> JSONResponse:
        return JSONResponse(presenting.scene(desk, ask.reviewer, ask.view, ask.id, ask.box_us))

    @routes.post("/crop")
    def crop(ask: ForBox) -> JSONResponse:
        return JSONResponse(presenting.preview(desk, ask.id, ask.xyxy, ask.label, ask.new_at_us))

    @routes.post("/audits")
    def audits(ask: Asking) -> JSONResponse:
        return JSONResponse(presenting.audits(desk))

    @routes.post("/best-audit")
    def best_audit(ask: ForAudit) -> JSONResponse:
        population = len(desk.auditable())
        return JSONResponse({"line": best_case(population, min(max(ask.size, 0), population, MAX_AUDIT_SIZE)).line()})

    return routes


def saving_routes(desk: Desk) -> APIRouter:
    routes = APIRouter(prefix="/save")

    @routes.post("/verdicts")
    def verdicts(ask: ForVerdicts) -> JSONResponse:
        given = [Verdict(each.id, each.label, each.shown, each.stamp, each.reason) for each in ask.verdicts]
        action = desk.decide(ask.reviewer, given, whole_track=ask.whole_object, request=ask.request)
        return JSONResponse(presenting.receipt(action, presenting.sample_verdicts(action)))

    @routes.post("/objects")
    def objects(ask: ForVerdicts) -> JSONResponse:
        given = [VerdictOnObject(each.id, each.label, each.stamp, each.reason, each.seen) for each in ask.verdicts]
        action = desk.decide_objects(ask.reviewer, given, request=ask.request)
        return JSONResponse(presenting.receipt(action, presenting.object_verdicts(desk, action)))

    @routes.post("/box")
    def box(ask: ForBox) -> JSONResponse:
        saved = ask.reviewer, ask.id, ask.xyxy, ask.label, ask.new_at_us
        action = desk.save_box(*saved, stamp=ask.stamp, request=ask.request)
        return JSONResponse(presenting.box_receipt(desk, action, ask.box_us))

    @routes.post("/audit")
    def audit(ask: ForAudit) -> JSONResponse:
        return JSONResponse(presenting.receipt(desk.start_audit(ask.reviewer, ask.size, request=ask.request)))

    @routes.post("/abandon")
    def abandon(ask: Asking) -> JSONResponse:
        return JSONResponse(presenting.receipt(desk.abandon_audit(ask.reviewer, request=ask.request)))

    @routes.post("/rest")
    def rest(ask: Asking) -> JSONResponse:
        return JSONResponse(presenting.receipt(desk.accept_rest(ask.reviewer, request=ask.request)))

    @routes.post("/{kind}")
    def step(kind: Literal["undo", "redo"], ask: Asking) -> JSONResponse:
        action = desk.step(ask.reviewer, kind, request=ask.request)
        return JSONResponse(presenting.step_receipt(desk, ask.reviewer, action))

    return routes
