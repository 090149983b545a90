"""Where certify requests are worked on: small ones together on the event loop, and large ones in a thread."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import cachetools
from fastapi.concurrency import run_in_threadpool

from tiltcert.answers.question import CertifyRequest
from tiltcert.certificates.certificate import Certificate
from tiltcert.certificates.issuing import Caller, Draft, earlier_answer, settle
from tiltcert.core.errors import TiltcertError
from tiltcert.receipts.signatures import Receipt
from tiltcert.schema.files import FileOptions
from tiltcert.store import Store
from tiltcert.store.trail import Outcome
from tiltcert.studies.certifying import Certifier, Inquiry
from tiltcert.studies.study import Study
from tiltcert.tables.reader import Source

_CACHE_BYTES = 2**31
_QUICK_BYTES = 2**16
_MOST_IN_A_GROUP = 32

Committed = tuple[Draft, Outcome]


class CertifyQueue:
    def __init__(self, store: Store) -> None:
        self._store = store
        # By the id or name that was asked for. One that is out of date is found out when its draft commits.
        self._certifiers = cachetools.LRUCache[str, Certifier](
            _CACHE_BYTES, lambda one: min(one.size + 2**22, _CACHE_BYTES)
        )
        self._groups: dict[object, list[tuple[Inquiry, asyncio.Future[Committed | None]]]] = {}

    async def certify(
        self, request: CertifyRequest, source: Source | None, reading: FileOptions, caller: Caller
    ) -> Certificate[Any]:
        certifier = self._certifiers.get(request.study) or await self._load(request.study)
        while True:
            answer = None
            if (
                isinstance(source, list)
                and not request.question.depends_on_batch
                and certifier.is_quick(len(source))
                and sum(map(len, source)) < _QUICK_BYTES
            ):
                answer = await self._in_group(certifier, certifier.read(request, source, reading, caller))
            if answer and isinstance(answer[1], Receipt):
                return answer[0].certificate(answer[1])
            if certificate := await run_in_threadpool(self._alone, certifier, answer, request, source, reading, caller):
                return certificate
            certifier = await self._load(request.study)

    async def _load(self, study: str) -> Certifier:
        certifier = await run_in_threadpool(lambda: Certifier(self._store, Study.get(self._store, study)))
        self._certifiers[study] = certifier
        return certifier

    def _alone(
        self,
        certifier: Certifier,
        answer: Committed | None,
        request: CertifyRequest,
        source: Source | None,
        reading: FileOptions,
        caller: Caller,
    ) -> Certificate[Any] | None:
        if answer is None:
            inquiry = certifier.read(request, source, reading, caller)
            # A retry gets its first certificate, even from a study that has been withdrawn since.
            if first := earlier_answer(self._store, caller, inquiry.fingerprint):
                return first
            try:
                (draft,), committed = self._submit(certifier, [inquiry])
            except TiltcertError:
                # A refusal never reaches the commit, where a certifier that is out of date would be found out.
                if Study.get(self._store, request.study).version != certifier.version:
                    return None
                raise
            answer = draft, committed.result()[0]
        return settle(self._store, caller, *answer)

    async def _in_group(self, certifier: Certifier, inquiry: Inquiry) -> Committed | None:
        """Requests that arrive in one turn of the loop share their predictions and their commit.

        None if the group failed, which one bad row can cause. Each is then tried alone, for its own answer.
        """
        key = certifier, inquiry.request.question
        group = self._groups.setdefault(key, [])
        answer = asyncio.Future[Committed | None]()
        group.append((inquiry, answer))
        if len(group) == _MOST_IN_A_GROUP:
            del self._groups[key]
        if len(group) == 1:
            # Nothing waits on a clock: the group closes once a look at the sockets has brought nobody new.
            size = 0
            while size < len(group):
                size = len(group)
                await asyncio.sleep(0)
                await asyncio.sleep(0)
            if self._groups.get(key) is group:
                del self._groups[key]
            await self._answer(certifier, group)
        return await answer

    async def _answer(
        self, certifier: Certifier, group: list[tuple[Inquiry, asyncio.Future[Committed | None]]]
    ) -> None:
        try:
            drafts, committed = self._submit(certifier, [inquiry for inquiry, _ in group])
            outcomes = committed.result() if committed.done() else await asyncio.wrap_future(committed)
        except Exception as failure:
            for _, answer in group:
                if isinstance(failure, TiltcertError):
                    answer.set_result(None)
                else:
                    answer.set_exception(failure)
        else:
            for (_, answer), draft, outcome in zip(group, drafts, outcomes, strict=True):
                answer.set_result((draft, outcome))

    def _submit(self, certifier: Certifier, inquiries: Sequence[Inquiry]) -> tuple[list[Draft], Future[list[Outcome]]]:
        drafts = certifier.drafts(inquiries)
        return drafts, self._store.trail.submit([draft.entry for draft in drafts])
