from typing import Annotated

from fastapi import Response

from risiti.api.params import StepwiseEngine, TheCaller, TheEngine, file_answer, filtered_by, router_for
from risiti.features.trials import trials
from risiti.features.trials.model import TrialView
from risiti.features.trials.planning import NewTrial
from risiti.infra.db import Page, Paging
from risiti.rails.exchanges import StepName

router = router_for("Trials")


@router.post("/trials", status_code=201)
async def create_trial(engine: StepwiseEngine, caller: TheCaller, form: NewTrial) -> TrialView:
    """Plans a trial of a connection against its provider. Nothing is sent until a step is run."""
    return await trials.start(engine, caller, form)


@router.get("/trials")
async def list_trials(
    engine: TheEngine, caller: TheCaller, paging: Annotated[Paging, filtered_by("connection")]
) -> Page[TrialView]:
    return await trials.find(engine, caller.tenant.id, paging)


@router.get("/trials/{id}")
async def get_trial(engine: TheEngine, caller: TheCaller, id: str) -> TrialView:
    """Read it again while a step is `waiting`."""
    return await trials.get(engine, caller.tenant.id, id)


@router.post("/trials/{id}/steps/{step}/run")
async def run_trial_step(
    engine: StepwiseEngine, caller: TheCaller, id: str, step: StepName, form: trials.StepRun | None = None
) -> TrialView:
    """An attempt moves money once, whatever key it is sent under. A refund or a payout needs `payouts` too."""
    return await trials.run(engine, caller, id, step, form or trials.StepRun())


@router.post("/trials/{id}/steps/{step}/skip")
async def skip_trial_step(engine: StepwiseEngine, caller: TheCaller, id: str, step: StepName) -> TrialView:
    return await trials.skip(engine, caller, id, step)


@router.post("/trials/{id}/end")
async def end_trial(engine: StepwiseEngine, caller: TheCaller, id: str) -> TrialView:
    """Fixes its report, and stops recording. It is `stopped` if steps were left."""
    return await trials.end(engine, caller, id)


@router.get("/trials/{id}/file", response_class=Response, responses=file_answer("application/json"))
async def get_trial_file(engine: TheEngine, caller: TheCaller, id: str) -> Response:
    """What an ended trial exchanged with the provider, with secrets and personal details replaced."""
    return Response(await trials.file_of(engine, caller.tenant.id, id), media_type="application/json")
