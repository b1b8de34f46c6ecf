"""The requests that the page makes. Only those under `save/` write."""

import unicodedata
from typing import Annotated, Literal

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import AfterValidator, BaseModel, Field

from annotate.project.log import Action, Refusal
from annotate.review.cropping import touched_backgrounds
from annotate.review.desk import Desk, Verdict
from annotate.review.queue.pages import Selection, View
from annotate.review.server import presenting
from annotate.review.server.clips import sample_pictures
from annotate.review.server.presenting import MAX_PAGE_SIZE


def _tidy_name(name: str) -> str:
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not 1 <= len(name) <= 60 or any(unicodedata.category(letter) == "Cc" for letter in name):
        raise ValueError("a name has 1 to 60 printable characters")
    return name


Instant = Annotated[int, Field(ge=-(2**53), le=2**53)]
Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]


class Asking(BaseModel):
    reviewer: Annotated[str, AfterValidator(_tidy_name)]
    view: View = "queue"
    request: str | None = Field(None, max_length=64)


class ForPage(Asking):
    selection: Selection = Selection()
    size: int = Field(48, ge=1, le=MAX_PAGE_SIZE)
    passed: list[str] = Field([], max_length=80_000)
    cursor: int = Field(0, ge=0, lt=2**31)


class ForTiles(Asking):
    ids: list[str] = Field(max_length=MAX_PAGE_SIZE)


class ForSample(Asking):
    id: str = Field(max_length=200)


class ForScene(ForSample):
    box_us: Instant


class ForBox(ForSample):
    xyxy: tuple[Coordinate, Coordinate, Coordinate, Coordinate]
    label: str = Field(max_length=300)
    new_at_us: Instant | None = None


class ForVerdicts(Asking):
    verdicts: list[Verdict] = Field(min_length=1, max_length=MAX_PAGE_SIZE)
    whole_track: bool = False


class ForAudit(Asking):
    size: int


def reading_routes(desk: Desk) -> APIRouter:
    routes = APIRouter()

    @routes.post("/status")
    def status(ask: Asking) -> JSONResponse:
        return JSONResponse(presenting.status(desk, ask.reviewer))

    @routes.post("/leave")
    def leave(ask: Asking) -> JSONResponse:
        with desk.current():
            desk.pages.leave(ask.reviewer)
        return JSONResponse({})

    @routes.post("/page")
    def page(ask: ForPage) -> JSONResponse:
        found = desk.page(ask.reviewer, ask.selection, ask.size, ask.passed, ask.cursor)
        tiles = presenting.tiles(desk, ask.reviewer, ask.selection.view, found.sample_ids)
        return JSONResponse(
            {"tiles": tiles, "matching": found.matching, "elsewhere": found.elsewhere, "cursor": found.cursor}
        )

    @routes.post("/tiles")
    def tiles(ask: ForTiles) -> JSONResponse:
        return JSONResponse({"tiles": presenting.tiles(desk, ask.reviewer, ask.view, ask.ids)})

    @routes.post("/neighbours")
    def neighbours(ask: ForSample) -> JSONResponse:
        return JSONResponse({"tiles": presenting.neighbours(desk, ask.reviewer, ask.view, ask.id)})

    @routes.post("/scene")
    def scene(ask: ForScene) -> JSONResponse:
        if desk.outcome(ask.id).sample.position is not None:
            raise Refusal("An imported sample has no scene around it.")
        return JSONResponse(presenting.scene(desk, ask.reviewer, ask.view, ask.id, ask.box_us))

    @routes.post("/crop")
    def crop(ask: ForBox) -> JSONResponse:
        with desk.current():
            sample = desk.crop(ask.id, ask.xyxy, ask.label, ask.new_at_us)
            facts = {
                "xyxy": sample.xyxy,
                "events": sample.events,
                "touches": len(touched_backgrounds(desk.table, sample)),
            }
        return JSONResponse(facts | sample_pictures(desk.project, sample))

    @routes.post("/audits")
    def audits(ask: Asking) -> JSONResponse:
        return JSONResponse(presenting.audits(desk))

    return routes


def saving_routes(desk: Desk) -> APIRouter:
    routes = APIRouter(prefix="/save")

    def receipt(action: Action) -> JSONResponse:
        return JSONResponse(presenting.receipt(action))

    # On the event loop itself: the way to a worker thread and back takes as long as the write.
    @routes.post("/verdicts")
    async def verdicts(ask: ForVerdicts) -> JSONResponse:
        return receipt(
            desk.decide(ask.reviewer, ask.verdicts, whole_track=ask.whole_track, request=ask.request, catch_up=False)
        )

    @routes.post("/box")
    def box(ask: ForBox) -> JSONResponse:
        return receipt(desk.save_box(ask.reviewer, ask.id, ask.xyxy, ask.label, ask.new_at_us, request=ask.request))

    @routes.post("/audit")
    def audit(ask: ForAudit) -> JSONResponse:
        return receipt(desk.start_audit(ask.reviewer, ask.size, request=ask.request))

    @routes.post("/abandon")
    def abandon(ask: Asking) -> JSONResponse:
        return receipt(desk.abandon_audit(ask.reviewer, request=ask.request))

    @routes.post("/rest")
    def rest(ask: Asking) -> JSONResponse:
        return receipt(desk.accept_rest(ask.reviewer, request=ask.request))

    @routes.post("/{kind}")
    def step(kind: Literal["undo", "redo"], ask: Asking) -> JSONResponse:
        return receipt(desk.step(ask.reviewer, kind, request=ask.request))

    return routes
