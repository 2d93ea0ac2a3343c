"""Say in plain words what a study's numbers support, and nothing that they do not.

A difference counts only if it is beyond 1.96 standard errors, measured on the same rows where
both sides have them.
"""

from nearkin.evaluation.findings import classes, models, trust
from nearkin.evaluation.findings.finding import Finding
from nearkin.evaluation.study import Study

__all__ = ["Finding", "collect_findings"]

_CHECKS = (
    trust.giveaway,
    trust.formula,
    trust.runs_in_time,
    trust.few_rows,
    models.skill,
    trust.repeats,
    trust.gap_to_test,
    models.poor_k,
    classes.uneven_classes,
    classes.few_rare_rows,
    classes.threshold,
    models.best_other_model,
    models.choice_of_k,
    models.variants,
    models.more_rows,
)


def collect_findings(study: Study) -> list[Finding]:
    """Return the findings, warnings first."""
    found = [finding for check in _CHECKS for finding in check(study)]
    return sorted(found, key=lambda finding: finding.tone != "warning")
