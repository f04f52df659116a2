"""`Classifier()` on scikit-learn's bundled tables, beside linear discriminant analysis."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from jhdbm import hdp
from jhdbm.estimator import Classifier
from jhdbm.evaluate import Estimate


def main() -> None:
    warnings.simplefilter("ignore", hdp.Full)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name in ("iris", "wine", "breast_cancer", "digits"):
        x, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        ours, control = (
            Estimate.of(np.float32(cross_val_predict(each, x, labels, cv=folds) == labels))
            for each in (Classifier(), LinearDiscriminantAnalysis())
        )
        print(f"{name:<15}jhdbm {ours}, discriminant analysis {control}", flush=True)


if __name__ == "__main__":
    main()
