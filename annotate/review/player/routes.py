"""The requests that the player makes. Only those under `save/` write."""

from typing import Annotated, Literal

from fastapi import APIRouter, BackgroundTasks, Query, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from annotate.objects.reviewed import ObjectVerdict, Shown
from annotate.project.log import Action
from annotate.review.desk import Desk
from annotate.review.player import showing
from annotate.review.server.routes import Asking, Coordinate, Instant

_LONGEST_STRETCH_US = 120_000_000

Box = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
Number = Annotated[int, Field(ge=0, le=2**53)]


class ForOverview(Asking):
    recording: str | None = None


class ForRecording(Asking):
    recording: str


class ForStretch(ForRecording):
    t_us: Instant
    reach_us: int = Field(ge=0, le=_LONGEST_STRETCH_US // 2)
    known: str | None = None
    doubtful: bool = False
    selected: Number | None = None


class ForNext(ForRecording):
    t_us: Instant
    after: Number | None = None


class ForObject(ForRecording):
    number: Number
    stamp: str

    @property
    def shown(self) -> Shown:
        return Shown(self.recording, self.number, self.stamp)


class ForVerdict(ForObject):
    name: str | None = None
    reason: str | None = None


class ForInstant(ForObject):
    t_us: Instant


class ForKeyFrame(ForInstant):
    xyxy: Box


class ForJoin(ForObject):
    other: Number
    other_stamp: str


class ForEnds(ForObject):
    first_us: Instant | None = None
    last_us: Instant | None = None


class ForDrawing(ForRecording):
    t_us: Instant
    xyxy: Box
    name: str


class ForMark(ForRecording):
    start_us: Instant
    end_us: Instant
    complete: bool


class ForStep(Asking):
    action: Number


def player_routes(desk: Desk) -> APIRouter:
    routes = APIRouter()
    routes.include_router(_reading_routes(desk), prefix="/player")
    routes.include_router(_saving_routes(desk), prefix="/save/player")
    return routes


def _reading_routes(desk: Desk) -> APIRouter:
    routes, project = APIRouter(), desk.project

    @routes.post("/overview")
    def overview(ask: ForOverview, afterwards: BackgroundTasks) -> JSONResponse:
        answer = showing.overview(desk, ask.recording)
        afterwards.add_task(desk.objects.prepare, answer["name"])
        return JSONResponse(answer)

    @routes.post("/stretch")
    def stretch(ask: ForStretch) -> JSONResponse:
        if ask.known == showing.version(project):
            return JSONResponse(None)
        recording = showing.opened_recording(project, ask.recording)
        span_us = ask.t_us - ask.reach_us, ask.t_us + ask.reach_us
        return JSONResponse(showing.stretch(desk, ask.reviewer, recording, *span_us, ask.doubtful, ask.selected))

    @routes.post("/next")
    def next_unjudged(ask: ForNext) -> JSONResponse:
        recording = showing.opened_recording(project, ask.recording)
        return JSONResponse(showing.next_unjudged(desk, recording, max(ask.t_us, recording.start_us), ask.after))

    @routes.get("/frames")
    def frame(recording: str, t_us: Annotated[Instant, Query()]) -> Response:
        stored = project.frame_pieces(showing.opened_recording(project, recording)).nearest(t_us)
        return Response(stored.jpeg, media_type="image/jpeg") if stored else Response(status_code=204)

    @routes.get("/events")
    def events(recording: str, t_us: Annotated[Instant, Query()]) -> Response:
        picture = showing.event_picture(project, showing.opened_recording(project, recording), t_us)
        return Response(picture, media_type="image/png")

    return routes


def _saving_routes(desk: Desk) -> APIRouter:
    routes = APIRouter()

    def receipt(action: Action) -> JSONResponse:
        return JSONResponse(
            {"summary": action.summary, "numbers": [each.number for each in desk.objects.edited_by(action)]}
        )

    @routes.post("/verdict")
    def verdict(ask: ForVerdict) -> JSONResponse:
        verdicts = [ObjectVerdict(ask.shown, ask.name, ask.reason)]
        return receipt(desk.objects.judge(ask.reviewer, verdicts, request=ask.request))

    @routes.post("/correct")
    def correct(ask: ForKeyFrame) -> JSONResponse:
        return receipt(desk.objects.correct(ask.reviewer, ask.shown, ask.t_us, ask.xyxy, request=ask.request))

    @routes.post("/draw")
    def draw(ask: ForDrawing) -> JSONResponse:
        return receipt(
            desk.objects.draw(ask.reviewer, ask.recording, ask.t_us, ask.xyxy, ask.name, request=ask.request)
        )

    @routes.post("/split")
    def split(ask: ForInstant) -> JSONResponse:
        return receipt(desk.objects.split(ask.reviewer, ask.shown, ask.t_us, request=ask.request))

    @routes.post("/join")
    def join(ask: ForJoin) -> JSONResponse:
        other = Shown(ask.recording, ask.other, ask.other_stamp)
        return receipt(desk.objects.join(ask.reviewer, ask.shown, other, request=ask.request))

    @routes.post("/shorten")
    def shorten(ask: ForEnds) -> JSONResponse:
        return receipt(desk.objects.shorten(ask.reviewer, ask.shown, ask.first_us, ask.last_us, request=ask.request))

    @routes.post("/mark")
    def mark(ask: ForMark) -> JSONResponse:
        stretch = (ask.recording, ask.start_us, ask.end_us, ask.complete)
        return receipt(desk.objects.mark_complete(ask.reviewer, *stretch, request=ask.request))

    @routes.post("/{kind}")
    def step(kind: Literal["undo", "redo"], ask: ForStep) -> JSONResponse:
        return receipt(desk.objects.step(ask.reviewer, kind, expected=ask.action, request=ask.request))

    return routes
