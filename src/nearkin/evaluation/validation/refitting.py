"""Fit a table model afresh on each fold, as `predict` would fit it on those rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nearkin.evaluation.fitted import FittedModel, Predicted, predict_with
from nearkin.evaluation.scores import Answers
from nearkin.evaluation.splits import Fold
from nearkin.evaluation.validation.plan import ValidationPlan
from nearkin.messages import quietly
from nearkin.tables.parallel import Checkpoint, side_by_side
from nearkin.tables.settings import Settings
from nearkin.tables.training import fit_model

# A model is too slow to fit once for each row, so it leaves out a tenth at a time.
MOST_FITS_ONE_OUT = 10


@dataclass(frozen=True)
class OutOfFold:
    """What the models said of the rows that they did not learn from, fold after fold."""

    answers: Answers  # without any threshold
    decided: np.ndarray  # the predictions with the thresholds
    rare_shares: np.ndarray  # the probability of the first rare class, or else 0


@dataclass(frozen=True)
class Refitter:
    fitted: FittedModel
    plan: ValidationPlan
    rare_class: int | None
    advance: Callable[[], object]

    @property
    def own_settings(self) -> Settings:
        """Those of the evaluated model, with its columns and its k. Thresholds come later."""
        model = self.fitted.model
        k = None if model.settings.is_automatic else model.knn.k
        columns = model.roles.used
        return replace(model.settings, k=k, columns=columns, ignore=None, id=None, threshold=None)

    @property
    def automatic_settings(self) -> Settings:
        return replace(self.own_settings, k=None, metric=None, weights=None, scale=None)

    def cross_validate(self, settings: Settings, test: Predicted | None = None) -> OutOfFold:
        """Predict the plan's folds and then its test rows, unless `test` has those already."""
        plan = self.plan
        folds = plan.folds
        if plan.leave_one_out and len(folds) > MOST_FITS_ONE_OUT:
            parts = np.array_split(np.arange(len(folds)), MOST_FITS_ONE_OUT)
            held = [np.concatenate([folds[at].held for at in part]) for part in parts]
            folds = [Fold(np.setdiff1d(plan.test.train, rows), rows) for rows in held]
        if test is None:
            return _joined(self.predict(settings, [*folds, plan.test]))
        return _joined([*self.predict(settings, folds), self._kept(test)])

    def predict(self, settings: Settings, folds: list[Fold]) -> list[OutOfFold]:
        def work(fold: Fold, check: Checkpoint) -> OutOfFold:
            return self._kept(self._predict_fold(settings, fold, check))

        n_cells = self.plan.encoded.matrix.size
        return side_by_side(work, folds, n_cells, settings.device, self.advance)

    def _predict_fold(self, settings: Settings, fold: Fold, check: Checkpoint) -> Predicted:
        fitted = self.fitted
        encoded = self.plan.encoded
        target = fitted.target
        train = encoded.eligible(fold.train, settings.missing)
        if not encoded.varying(train).any():
            return Predicted(np.full(len(fold.held), encoded.target.baseline(fold.train)), None)
        if settings.k is not None:
            settings = replace(settings, k=min(settings.k, len(train)))
        used = fitted.model.roles.used
        splitting = [self.plan.splitter.column] if self.plan.splitter.column else []
        table = fitted.training.select(list(dict.fromkeys([*used, *splitting, target.name])))
        training = table.take(np.searchsorted(fitted.train, self.plan.rows[train]))
        classify = target.n_classes > 0
        with quietly():
            model = fit_model(training, target.name, settings, classify=classify, progress=check)
            matrix = model.read(fitted.table.frame[used][self.plan.rows[fold.held]])
            return predict_with(model, matrix, target)

    def _kept(self, predicted: Predicted) -> OutOfFold:
        """Keep two classes' shares: those of a thousand classes would take too much room."""

        def shares_of(number: int | None) -> np.ndarray:
            if predicted.shares is None or number is None:
                return np.zeros(len(predicted.values))
            return predicted.shares[:, number].copy()

        answers = Answers(predicted.values, shares_of(self.fitted.target.commonest))
        decided = predicted.decided(self.fitted.thresholds)
        return OutOfFold(answers, decided, shares_of(self.rare_class))


def _joined(parts: list[OutOfFold]) -> OutOfFold:
    answers = Answers(*map(np.concatenate, zip(*(part.answers for part in parts), strict=True)))
    decided = np.concatenate([part.decided for part in parts])
    return OutOfFold(answers, decided, np.concatenate([part.rare_shares for part in parts]))
