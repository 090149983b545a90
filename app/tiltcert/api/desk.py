"""Where certify requests are worked on: small ones together on the event loop, and large ones in a thread."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future

import cachetools
from fastapi.concurrency import run_in_threadpool

from tiltcert.certificates.certificate import Certificate
from tiltcert.certificates.issuing import Caller, Draft, earlier_answer, settle
from tiltcert.errors import TiltcertError
from tiltcert.receipts import Receipt
from tiltcert.store import Store
from tiltcert.store.trail import Outcome
from tiltcert.studies.calibrated import CertifyOptions
from tiltcert.studies.certifying import Certifier, Order
from tiltcert.studies.study import Study
from tiltcert.tables import Dialect, Source

_CACHE_BYTES = 2**31
_QUICK_BYTES = 2**16
_MOST_IN_A_GROUP = 32

Answer = tuple[Draft, Outcome]


class Desk:
    def __init__(self, store: Store) -> None:
        self._store = store
        # By the id or name that was asked for. One that is out of date is found out when its draft commits.
        self._certifiers = cachetools.LRUCache[str, Certifier](
            _CACHE_BYTES, lambda one: min(one.size + 2**22, _CACHE_BYTES)
        )
        self._groups: dict[object, list[tuple[Order, asyncio.Future[Answer | None]]]] = {}

    async def certify(
        self, options: CertifyOptions, source: Source | None, dialect: Dialect, caller: Caller
    ) -> Certificate:
        certifier = self._certifiers.get(options.study) or await self._load(options.study)
        while True:
            answer = None
            if (
                isinstance(source, list)
                and not options.fdr
                and certifier.is_quick(len(source))
                and sum(map(len, source)) < _QUICK_BYTES
            ):
                answer = await self._in_group(certifier, certifier.read(options, source, dialect, caller))
            if answer and isinstance(answer[1], Receipt):
                return answer[0].certificate(answer[1])
            if certificate := await run_in_threadpool(self._alone, certifier, answer, options, source, dialect, caller):
                return certificate
            certifier = await self._load(options.study)

    async def _load(self, study: str) -> Certifier:
        certifier = await run_in_threadpool(lambda: Certifier(self._store, Study.get(self._store, study)))
        self._certifiers[study] = certifier
        return certifier

    def _alone(
        self,
        certifier: Certifier,
        answer: Answer | None,
        options: CertifyOptions,
        source: Source | None,
        dialect: Dialect,
        caller: Caller,
    ) -> Certificate | None:
        if answer is None:
            order = certifier.read(options, source, dialect, caller)
            # A retry gets its first certificate, even from a study that has been withdrawn since.
            if first := earlier_answer(self._store, caller, order.request):
                return first
            try:
                (draft,), committed = self._submit(certifier, [order])
            except TiltcertError:
                # A refusal never reaches the commit, where a certifier that is out of date would be found out.
                if Study.get(self._store, options.study).version != certifier.version:
                    return None
                raise
            answer = draft, committed.result()[0]
        return settle(self._store, caller, *answer)

    async def _in_group(self, certifier: Certifier, order: Order) -> Answer | None:
        """Requests that arrive in one turn of the loop share their predictions and their commit.

        None if the group failed, which one bad row can cause. Each is then tried alone, for its own answer.
        """
        key = certifier, order.options.levels
        group = self._groups.setdefault(key, [])
        answer = asyncio.Future[Answer | None]()
        group.append((order, answer))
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

    async def _answer(self, certifier: Certifier, group: list[tuple[Order, asyncio.Future[Answer | None]]]) -> None:
        try:
            drafts, committed = self._submit(certifier, [order for order, _ in group])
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

    def _submit(self, certifier: Certifier, orders: Sequence[Order]) -> tuple[list[Draft], Future[list[Outcome]]]:
        drafts = certifier.drafts(orders)
        return drafts, self._store.trail.submit([draft.entry for draft in drafts])
