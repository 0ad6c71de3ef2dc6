"""One step of an agent: get a slot on a model, prepare the prompt, and ask for the next reply."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from freehold.agents import SUPERVISOR
from freehold.errors import ModelError
from freehold.ledger.events import Json
from freehold.models import tokens
from freehold.models.apis.refusals import NoImages, Overflow
from freehold.models.apis.request import has_images, without_images
from freehold.models.endpoint import Endpoint
from freehold.runs import family
from freehold.worker.active_run import ActiveRun
from freehold.worker.guidance.constraints import ReplyConstraint
from freehold.worker.guidance.guide import Guide
from freehold.worker.model_caller import ChatRequest
from freehold.worker.prompt.fitting import Fitter, Overflows
from freehold.worker.prompt.picture_texts import read_pictures
from freehold.worker.prompt.setup import Setup, copy_attachments, set_up_prompt, threshold_of

_MAX_REFUSALS = 4
#: A small model's call that goes on for longer than this has lost its way.
_CALL_TOKENS = 1024
_FACTUAL_TEMPERATURE = 0.2
#: Other runs have a supervisor or a schedule to tell them what to do, at a length of their own.
_GUIDED_ORIGINS = ("app", "terminal", "api", "openai", "inbox")


async def take_step(run: ActiveRun) -> None:
    """Record the model's next reply, or whatever must come before it. The loop then looks again."""
    if run.started.purpose == "subagent":
        relatives = await run.claim.read(family.read, run.root_id)
        relatives.check_budget(run.services.settings.subagents)
    if model := await run.router.choose_model():
        async with run.router.failover(model), run.router.slot(model) as endpoint:
            step = _Step(run, endpoint, await set_up_prompt(run))
            async with step.handling_refused_prompts():
                if request := await step.prepare_request():
                    await run.caller.ask(endpoint, request)
                    run.overflows = Overflows()


class _Step:
    def __init__(self, run: ActiveRun, endpoint: Endpoint, setup: Setup) -> None:
        self._run, self._claim, self._endpoint, self._setup = run, run.claim, endpoint, setup
        self._fitter = Fitter(
            run.caller,
            endpoint,
            setup.context.workspace,
            run.save_workspace,
            setup.instructions,
            setup.declarations,
            run.overflows,
        )

    async def prepare_request(self) -> ChatRequest | None:
        """Return the next request, or None if events were recorded that the loop must see first."""
        endpoint, context = self._endpoint, self._setup.context
        if self._run.started.images and not endpoint.dialect.images:
            raise ModelError(
                f"The model {endpoint.name} cannot see images. Send text, or use one that can."
            )
        if self._claim.prompt.picture_names and not endpoint.dialect.images:
            await self._claim.record(await read_pictures(context, self._claim.prompt))
            return None
        constraint = ReplyConstraint()
        if self._is_guided():
            await copy_attachments(self._run, context)
            guide = Guide(self._run.caller, context, self._setup.tools)
            if await guide.prepare(endpoint):
                return None
            constraint = await guide.constraint(endpoint)
        while True:  # A message that arrives during a compaction may bring more attachments.
            await copy_attachments(self._run, context)
            if prepared := await self._fitter.fit():
                return self._constrained(constraint, prepared)

    @asynccontextmanager
    async def handling_refused_prompts(self) -> AsyncIterator[None]:
        """If the server refuses the prompt's size or its images, change it for the next try."""
        try:
            yield
        except ModelError as error:
            if self._run.overflows.refusals >= _MAX_REFUSALS:
                raise
            if isinstance(error, Overflow):
                # If the window has turned out to be smaller, the next step plans for that anyway.
                if await threshold_of(self._run.router.admit()) >= self._setup.threshold:
                    self._fitter.lower_ceiling(error)
            elif self._is_about_images(error):
                await self._drop_images()
            else:
                raise

    def _is_guided(self) -> bool:
        """Return whether a small model is guided through this run. A very long message is not."""
        started = self._run.started
        is_everyday = started.agent == SUPERVISOR and started.origin in _GUIDED_ORIGINS
        if not self._setup.tools.small or not is_everyday or started.task or started.purpose:
            return False
        return tokens.estimate(self._claim.state.said) < self._setup.threshold / 4

    def _constrained(self, constraint: ReplyConstraint, prepared: ChatRequest) -> ChatRequest:
        """Hold a small model's reply to the grammar and the first words that the guide chose."""
        request, asked_for = prepared.request, self._run.started.options
        prepared = replace(prepared, is_code=constraint.is_code)
        # That is possible only where Freehold itself writes the calls into the prompt as text.
        is_possible = request.dialect.grammar and request.dialect.wording != "plain"
        if not (constraint.grammar and is_possible):
            return prepared
        # A model that thinks is left free, unless this step is a call that has not failed yet.
        may_think = request.thinks and (constraint.is_retry or not constraint.prefill)
        if may_think or "response_format" in asked_for:
            return prepared
        options: Json = {"think": False, "grammar": constraint.grammar}
        if constraint.is_factual and "temperature" not in asked_for:
            options["temperature"] = _FACTUAL_TEMPERATURE
        if constraint.prefill:
            options["max_tokens"] = _CALL_TOKENS
            if not constraint.is_retry:
                options["temperature"] = 0
        request = self._fitter.request(self._claim.prompt.messages, **options)
        return replace(prepared, request=replace(request, prefill=constraint.prefill))

    def _is_about_images(self, error: ModelError) -> bool:
        """Return whether the server refused images that came before the present message."""
        if self._run.started.images or self._run.router.will_retry(error):
            return False
        names_images = isinstance(error, NoImages) or "image" in str(error).lower()
        return names_images and any(map(has_images, self._claim.prompt.history))

    async def _drop_images(self) -> None:
        """Rebuild the prompt without images, which would fail every later request of the chat."""
        prompt, setup = self._claim.prompt, self._setup
        self._run.overflows.refusals += 1
        texts = [await read_pictures(setup.context, prompt)] if prompt.picture_names else []
        messages = [without_images(message) for message in prompt.history]
        built = prompt.built(
            setup.instructions, setup.declarations, messages=messages, reason="images refused"
        )
        await self._claim.record_if_current(built, *texts)
