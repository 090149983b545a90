"""Whether a certificate still stands. Only its header is read, however many results it has."""

import msgspec

from tiltcert.answers.answer import Fields
from tiltcert.certificates.certificate import stored_row
from tiltcert.core.errors import TiltcertError
from tiltcert.design_problems.problem import DesignProblem
from tiltcert.schema.replies import Status
from tiltcert.store import Store
from tiltcert.studies.study import Study


def status(store: Store, id: str) -> Status:
    row = stored_row(store, id, with_payload=False)
    subject = Study.find(store, row.study) or DesignProblem.get(store, row.study)
    return standing(subject, msgspec.json.decode(row.document))


def standing(subject: Study | DesignProblem, header: Fields) -> Status:
    provenance = header["provenance"]
    if isinstance(subject, DesignProblem):
        if any(table.blob != provenance[part] for part, table in subject.tables.items()):
            return {"status": "superseded", "reason": "The library or the measurements have been replaced."}
    elif subject.withdrawn:
        return {"status": "withdrawn", "reason": subject.withdrawn}
    elif subject.revision > provenance["revision"]:
        return {"status": "superseded", "reason": f"A response was corrected: {subject.last_correction}"}
    return {"status": "current", "reason": None}


def require_not_withdrawn(store: Store, id: str) -> None:
    """For what would lead someone to make its designs."""
    if (standing := status(store, id))["status"] == "withdrawn":
        raise TiltcertError(
            "study-withdrawn", f"The certificate was withdrawn, so it has no order: {standing['reason']}"
        )
