"""Estimators for scikit-learn, which the ``sklearn`` extra installs."""

from fastiht.estimators.imputer import LowRankImputer
from fastiht.estimators.subset import IHTClassifier, IHTRegressor

__all__ = ["IHTClassifier", "IHTRegressor", "LowRankImputer"]
