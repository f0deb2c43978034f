"""What a worker does to fit one target. It returns bytes, and writes nothing that lasts."""

from collections.abc import Mapping
from typing import Any

from longpkit.batch.workers import Failure
from longpkit.core.screen.screened import Screen
from longpkit.core.selection.chosen import Selection
from longpkit.core.selection.select import select
from longpkit.errors import InputError
from longpkit.files import saved_bytes
from longpkit.study.study import Study


def fit_target(
    study: Study, target: str, screen: Screen, options: Mapping[str, Any]
) -> tuple[dict[str, Any], bytes] | Failure:
    """The target's record for the tables, and its saved selection."""
    try:
        result = select(study, target, screen=screen, **options)
        return record_of(result), saved_bytes(result.save)
    except OSError:
        raise  # the machine's fault, such as a full disk, and not this target's
    except InputError as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"The fit failed unexpectedly. {type(error).__name__}: {error}")


def record_of(result: Selection) -> dict[str, Any]:
    """What the tables and the index need, so that they never open a fit."""
    fit = result.fit
    return {
        "model": str(fit.model),
        "selected": result.selected,
        "convergence": fit.convergence,
        "rhat": float(fit.diagnostics["rhat"].max()),
        "ess": float(fit.diagnostics["ess"].min()),
        "variance_explained": fit.variance_explained.to_dict(),
        "share": fit.shares,
        "inclusion": result.inclusion["probability"].to_dict(),
    }
