"""The fitted encoder: from a row of the input matrix to its point and its base prediction."""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.auto.base_model.blend import BaseModel
from nearkin.tables.auto.composites.features import CompositeFeatures
from nearkin.tables.auto.preprocessing.differences import Differences
from nearkin.tables.auto.preprocessing.features import FeatureExtractor
from nearkin.tables.auto.preprocessing.scaling import Scaler, stack_features
from nearkin.tables.auto.preprocessing.target_encoding import TargetEncoder

_VALUES_AT_ONCE = 2_000_000


@dataclass
class LearnedEncoder:
    """A point has the scaled numbers, target encodings, differences and base predictions, weighted.

    Every constant that decides a result is a field of this object or of its parts, so that a saved
    model answers alike whatever later fits do.
    """

    composites: CompositeFeatures
    extractor: FeatureExtractor
    number_scaler: Scaler
    target_encoder: TargetEncoder
    encoding_scaler: Scaler
    differences: Differences
    base_model: BaseModel
    prediction_scaler: Scaler
    column_weights: np.ndarray  # float32, for each column of a point

    def transform(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 points, and the base model's (rows, outputs). Rows are independent."""
        width = len(self.column_weights)
        points = np.empty((len(matrix), width), np.float32)
        base_predictions = np.empty((len(matrix), len(self.prediction_scaler)))
        step = max(_VALUES_AT_ONCE // width, 1)
        for start in range(0, len(matrix), step):
            rows = slice(start, start + step)
            points[rows], base_predictions[rows] = self._transform_batch(matrix[rows])
        return points, base_predictions

    def _transform_batch(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        of_cells, class_scores = self.composites.transform(matrix)
        matrix = self.composites.plain(matrix)
        numbers = self.extractor.numbers(matrix)
        if of_cells:
            numbers = np.vstack([numbers, *of_cells])
        codes = self.extractor.codes(matrix)
        scaled_numbers = self.number_scaler.transform(numbers)
        encodings = self.target_encoder.scaled(self.encoding_scaler, codes)
        differences = self.differences.transform(scaled_numbers)
        features = stack_features(scaled_numbers, encodings, differences)

        predictions = self.base_model.predict(numbers, codes, features)  # (rows, outputs)
        if self.composites.mixer is not None:
            predictions = self.composites.mixer.predict(class_scores, predictions)
        columns = stack_features(features, self.prediction_scaler.transform(predictions.T))
        return columns.T * self.column_weights, predictions
