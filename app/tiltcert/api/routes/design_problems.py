"""Design problems, for when no data can be held out."""

from typing import Annotated

import msgspec
from fastapi import Depends, Path, Query, Request, Response

from tiltcert.api import paging
from tiltcert.api.access import IDEMPOTENCY_KEY, Actor, Store, caller_of, guarded_router
from tiltcert.api.long_jobs import run_job
from tiltcert.api.uploads import Upload, table_body
from tiltcert.certificates.formats import to_json
from tiltcert.design_problems import jobs, problem
from tiltcert.design_problems.problem import DesignProblem
from tiltcert.schema import replies
from tiltcert.schema.certificate import ProblemCertificate
from tiltcert.schema.design_problems import IntervalsRequest, ProblemSettings, ProposeRequest, TradeoffRequest
from tiltcert.schema.files import FileOptions

router = guarded_router("Design problems")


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
async def propose(named: Named, asked: ProposeRequest, request: Request, store: Store) -> Response:
    """Draws designs with replacement, and gives each a confidence set."""
    return await run_job(request, lambda: jobs.confidence_sets(store, named, asked, caller_of(request)), to_json)


@router.post(
    "/design-problems/{id}/intervals",
    response_model=ProblemCertificate,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
async def intervals(named: Named, asked: IntervalsRequest, request: Request, store: Store) -> Response:
    """Confidence sets for designs that were drawn elsewhere by the same rule."""
    return await run_job(request, lambda: jobs.confidence_sets(store, named, asked, caller_of(request)), to_json)


@router.post("/design-problems/{id}/tradeoff", response_model=replies.Tradeoff)
async def tradeoff(named: Named, asked: TradeoffRequest, request: Request, store: Store, actor: Actor) -> Response:
    """Mean prediction against width and the share certified, for choosing λ."""
    return await run_job(request, lambda: jobs.tradeoff(store, named, asked, actor), msgspec.json.encode)
