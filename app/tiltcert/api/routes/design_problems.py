"""Design problems, for when no data can be held out."""

import time
from collections.abc import Callable, Iterator
from typing import Annotated, TypeVar

import msgspec
from fastapi import Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from tiltcert.api import errors, paging
from tiltcert.api.access import IDEMPOTENCY_KEY, Actor, Store, caller_of, guarded_router
from tiltcert.api.uploads import Upload, table_body
from tiltcert.certificates.formats import to_json
from tiltcert.design_problems import jobs, problem
from tiltcert.design_problems.problem import DesignProblem
from tiltcert.schema import replies
from tiltcert.schema.certificate import ProblemCertificate
from tiltcert.schema.design_problems import IntervalsRequest, ProblemSettings, ProposeRequest, TradeoffRequest
from tiltcert.schema.files import FileOptions

router = guarded_router("Design problems")
Result = TypeVar("Result")
_PROGRESS = "application/x-ndjson"


def _problem(
    store: Store, id: Annotated[str, Path(description="An id or a name.", examples=["blue-96"])]
) -> DesignProblem:
    return DesignProblem.get(store, id)


Named = Annotated[DesignProblem, Depends(_problem)]


@router.post("/design-problems", status_code=201)
def create_problem(settings: ProblemSettings, store: Store, actor: Actor) -> replies.DesignProblem:
    return problem.create_problem(store, settings, actor).view()


@router.get("/design-problems")
def list_problems(store: Store, options: paging.Listing) -> replies.Page[replies.DesignProblem]:
    return paging.records(store, DesignProblem.kind, options, lambda row: DesignProblem.load(row).view())


@router.get("/design-problems/{id}")
def get_problem(named: Named) -> replies.DesignProblem:
    return named.view()


@router.put(
    "/design-problems/{id}/{table}",
    openapi_extra=table_body({"id": "v1", "x1": 1, "x2": -1}),
)
def put_rows(
    named: Named,
    table: problem.Part,
    store: Store,
    actor: Actor,
    body: Upload,
    options: Annotated[FileOptions, Query()],
) -> replies.Upload:
    """`library` holds every design that may be proposed, and `measurements` library ids with exact responses."""
    put = problem.put_library if table == "library" else problem.put_measurements
    read = put(store, named, body, options, actor)
    return {"rows": len(read), "ignored_columns": read.ignored_columns, "remarks": read.remarks}


@router.post(
    "/design-problems/{id}/propose",
    response_model=ProblemCertificate,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
def propose(named: Named, asked: ProposeRequest, request: Request, store: Store) -> Response:
    """Draws designs with replacement, and gives each a confidence set."""
    return _run(request, jobs.confidence_sets(store, named, asked, caller_of(request)), to_json)


@router.post(
    "/design-problems/{id}/intervals",
    response_model=ProblemCertificate,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
def intervals(named: Named, asked: IntervalsRequest, request: Request, store: Store) -> Response:
    """Confidence sets for designs that were drawn elsewhere by the same rule."""
    return _run(request, jobs.confidence_sets(store, named, asked, caller_of(request)), to_json)


@router.post("/design-problems/{id}/tradeoff", response_model=replies.Tradeoff)
def tradeoff(named: Named, asked: TradeoffRequest, request: Request, store: Store, actor: Actor) -> Response:
    """Mean prediction against width and the share certified, for choosing λ."""
    return _run(request, jobs.tradeoff(store, named, asked, actor), msgspec.json.encode)


def _run(request: Request, job: jobs.Job[Result], encode: Callable[[Result], bytes]) -> Response:
    if _PROGRESS in request.headers.get("accept", ""):
        return StreamingResponse(_with_progress(job, encode), media_type=_PROGRESS)
    return Response(encode(jobs.finish(job.steps)), media_type="application/json")


def _with_progress(job: jobs.Job[Result], encode: Callable[[Result], bytes]) -> Iterator[bytes]:
    """Lines of {"done", "total"}, and then the result or a problem."""
    done = 0
    reported = 0.0
    try:
        while True:
            if time.monotonic() - reported > 0.2:
                reported = time.monotonic()
                yield b'{"done":%d,"total":%d}\n' % (done, job.total)
            next(job.steps)
            done += 1
    except StopIteration as finished:
        yield encode(finished.value) + b"\n"
    except errors.EXPECTED as error:
        yield msgspec.json.encode(errors.translated(error).problem()) + b"\n"
