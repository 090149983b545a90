"""Design problems, for when no data can be held out."""

import time
from collections.abc import Callable, Iterator
from typing import Annotated, TypeVar

import msgspec
from fastapi import Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from tiltcert import shapes
from tiltcert.api import problems, replies
from tiltcert.api.access import IDEMPOTENCY_KEY, Actor, Store, caller_of, guarded_router
from tiltcert.api.uploads import Upload, table_body
from tiltcert.certificates.certificate import Certificate
from tiltcert.designs import jobs, problem
from tiltcert.designs.problem import Problem, ProblemSettings
from tiltcert.designs.requests import IntervalsRequest, ProposeRequest, TradeoffRequest
from tiltcert.plates import FileOptions

router = guarded_router("Design problems")
Result = TypeVar("Result")
_PROGRESS = "application/x-ndjson"


def _problem(store: Store, id: Annotated[str, Path(description="An id or a name.", examples=["blue-96"])]) -> Problem:
    return Problem.get(store, id)


Named = Annotated[Problem, Depends(_problem)]


@router.post("/design-problems", status_code=201, response_model=shapes.DesignProblem)
def create_problem(settings: ProblemSettings, store: Store, actor: Actor) -> Response:
    return replies.json(problem.create_problem(store, settings, actor).view(), 201)


@router.get("/design-problems", response_model=shapes.Page[shapes.DesignProblem])
def list_problems(store: Store, options: replies.Listing) -> Response:
    return replies.json(replies.views(store, Problem, options))


@router.get("/design-problems/{id}", response_model=shapes.DesignProblem)
def get_problem(named: Named) -> Response:
    return replies.json(named.view())


@router.put(
    "/design-problems/{id}/{table}",
    response_model=shapes.Upload,
    openapi_extra=table_body({"id": "v1", "x1": 1, "x2": -1}),
)
def put_rows(
    named: Named,
    table: problem.Part,
    store: Store,
    actor: Actor,
    body: Upload,
    options: Annotated[FileOptions, Query()],
) -> Response:
    """`library` holds every design that may be proposed, and `measurements` library ids with exact responses."""
    put = problem.put_library if table == "library" else problem.put_measurements
    read = put(store, named, body, options.dialect(), actor)
    return replies.json({"rows": len(read), "ignored_columns": read.ignored_columns})


@router.post(
    "/design-problems/{id}/propose",
    response_model=shapes.Certificate,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
def propose(named: Named, asked: ProposeRequest, request: Request, store: Store) -> Response:
    """Draws designs with replacement, and gives each a confidence set."""
    return _run(request, jobs.confidence_sets(store, named, asked, caller_of(request)), Certificate.to_json)


@router.post(
    "/design-problems/{id}/intervals",
    response_model=shapes.Certificate,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
def intervals(named: Named, asked: IntervalsRequest, request: Request, store: Store) -> Response:
    """Confidence sets for designs that were drawn elsewhere by the same rule."""
    return _run(request, jobs.confidence_sets(store, named, asked, caller_of(request)), Certificate.to_json)


@router.post("/design-problems/{id}/tradeoff", response_model=shapes.Tradeoff)
def tradeoff(named: Named, asked: TradeoffRequest, request: Request, store: Store, actor: Actor) -> Response:
    """Mean prediction against width and the share certified, for choosing λ."""
    return _run(request, jobs.tradeoff(store, named, asked, actor), msgspec.json.encode)


def _run(request: Request, job: jobs.Job[Result], encode: Callable[[Result], bytes]) -> Response:
    if _PROGRESS in request.headers.get("accept", ""):
        return StreamingResponse(_with_progress(job, encode), media_type=_PROGRESS)
    return Response(encode(jobs.finish(job.steps)), media_type="application/json")


def _with_progress(job: jobs.Job[Result], encode: Callable[[Result], bytes]) -> Iterator[bytes]:
    """Lines of {"done", "total"}, and then the result or a problem."""
    done, reported = 0, 0.0
    try:
        while True:
            if time.monotonic() - reported > 0.2:
                reported = time.monotonic()
                yield b'{"done":%d,"total":%d}\n' % (done, job.total)
            next(job.steps)
            done += 1
    except StopIteration as finished:
        yield encode(finished.value) + b"\n"
    except problems.EXPECTED as error:
        yield msgspec.json.encode(problems.translated(error).problem()) + b"\n"
