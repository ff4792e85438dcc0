"""What pages call each method, figure and plot, and how they explain it."""

from typing import NamedTuple


class Entry(NamedTuple):
    heading: str
    meaning: str


_METHODS = {
    "auto": "automatic choice",
    "additive": "additive model",
    "ols": "least squares",
    "glm": "generalised linear model",
    "logistic": "logistic regression",
    "ridge": "ridge",
    "lasso": "lasso",
    "elastic_net": "elastic net",
    "subset": "subset selection",
    "pcr": "principal components",
    "pls": "partial least squares",
    "knn": "nearest neighbours",
}

# The options and values that messages name in backticks, as the workbench's forms label them.
OPTIONS = {
    "sheet": "Sheet",
    "header_row": "Header row",
    "decimal": "Decimal mark",
    "date_order": "Date order",
    "dmy": "Day first",
    "mdy": "Month first",
    "encoding": "Encoding",
    "types": "Column types",
    "features": "Use only",
    "exclude": "Leave out",
    "missing": "Gaps",
    "drop": "Leave out incomplete rows",
    "impute": "Fill them in",
    "unseen": "New levels and gaps",
    "average": "Treat it as average",
    "classification": "A class",
    "task": "The target is",
    "cv.column": "Groups",
    "cv.folds": "Folds",
}

FIGURES = {
    # Errors
    "n": Entry("Count", "How many rows were scored."),
    "rmse": Entry(
        "RMSE", "The root mean squared error: a typical miss, in the target's units. Large misses weigh more."
    ),
    "mae": Entry("MAE", "The mean absolute error: the average miss, in the target's units."),
    "mse": Entry("MSE", "The mean squared error."),
    "r2": Entry("R²", "The share of the target's variance that is explained: 1 is perfect, and 0 is the average's."),
    "deviance": Entry("Deviance", "The family's own measure of misfit. Less is better."),
    "error_rate": Entry("Error rate", "The share of rows that were given the wrong class."),
    "auc": Entry(
        "AUC", "How often a row of a class is scored above a row of another: 0.5 is chance, and 1 is perfect."
    ),
    "brier": Entry("Brier score", "The mean squared error of the probabilities. Less is better."),
    "log_loss": Entry("Log loss", "Like the Brier score, but far harder on a confident mistake."),
    "cost": Entry("Cost", "The mean cost of a prediction. With no costs stated, it is the error rate."),
    # Coefficients
    "estimate": Entry("Estimate", "The change in the score for one more unit of the term, with the others held still."),
    "standardized": Entry("Standardised", "The estimate on a common scale, so that terms can be compared."),
    "std_error": Entry(
        "Std. error", "How much the estimate would vary between samples, if all rows are equally noisy."
    ),
    "robust_std_error": Entry("Robust std. error", "A standard error that allows for uneven noise, or for groups."),
    "statistic": Entry("Statistic", "What the p-value is worked out from."),
    "p_value": Entry("p-value", "How often chance alone would give a result as large, if there were no effect."),
    "robust_p_value": Entry("Robust p-value", "The p-value from the robust standard error."),
    "lower": Entry("Lower", "The lower end of the classical 95% confidence interval."),
    "upper": Entry("Upper", "The upper end of that interval."),
    "vif": Entry("VIF", "How many times overlap with other terms inflates the estimate's variance. Over 10 is a lot."),
    "df_residual": Entry("Residual df", "The number of rows, less the number of coefficients."),
    "residual_sd": Entry("Residual sd", "The estimated standard deviation of the noise."),
    "dispersion": Entry("Dispersion", "The variance, over what the family implies. For counts it should be near 1."),
    "adjusted_r2": Entry("Adjusted R²", "R² on the training rows, less an allowance for the number of terms."),
    "f_statistic": Entry("F", "It tests all the terms together against none."),
    "f_p_value": Entry("p-value of F", "How often chance alone would give so large an F."),
    "null_deviance": Entry("Null deviance", "The deviance with no features."),
    "aic": Entry("AIC", "Misfit plus a charge for each term. Among models of the same rows, less is better."),
    # Thresholds
    "threshold": Entry("Threshold", "The positive class is predicted from this probability up."),
    "precision": Entry("Precision", "Of the rows predicted positive, the share that are."),
    "recall": Entry("Recall", "Of the positive rows, the share that are found."),
    "false_positive_rate": Entry("False alarms", "Of the other rows, the share that are predicted positive."),
    # Comparisons
    "cv_error": Entry("CV error", "The error on rows that were held out, a fold at a time. Less is better."),
    "error": Entry("Error", "On the dataset's rows. Less is better."),
    "difference": Entry("Behind the best", "On the same rows. Within two standard errors, it may well be chance."),
    # Simulations
    "dimension": Entry("Inputs", "How many inputs there are."),
    "n_train": Entry("Rows", "The size of each training set."),
    "noise_sd": Entry("Noise sd", "The standard deviation of the noise."),
    "mean_chosen": Entry("Mean chosen", "The mean complexity that tuning chose."),
    "median_chosen": Entry("Median chosen", "The median complexity that tuning chose."),
    "bias2": Entry(
        "Bias²", "How far the average fit is from the truth. Its estimate is unbiased, so it can be negative."
    ),
    "bias2_plus_noise": Entry("Bias² + noise", "A dataset's truth is unknown, so the two come as one."),
    "variance": Entry("Variance", "How much the fit changes from one training set to the next."),
    "noise": Entry("Noise", "The error that even the truth would make."),
    "bayes_error": Entry("Bayes error", "The error rate of the best possible rule."),
    "bias": Entry("Bias", "What the commonest prediction adds to the Bayes error."),
    "variance_effect": Entry("Variance effect", "What varying between training sets adds. It can be negative."),
    "test_error": Entry("Test error", "The error on fresh rows: the sum of its parts."),
    "train_error": Entry("Training error", "The error on the rows that were fitted."),
    "probability_mse": Entry("Probability MSE", "The squared error of the probabilities against the true ones."),
    "neighbor_distance": Entry("Neighbour distance", "The mean distance to the neighbours that were used."),
}

PLOTS = {
    "importance": Entry("Importance", "How far each column moves the predictions, from one row to another."),
    "effects": Entry(
        "Effects", "What each column adds, from the average row. A name such as a:b is what a and b add only together."
    ),
    "fit": Entry("The fit", "The model, drawn over its training rows."),
    "boundary": Entry("The boundary", "Where one class gives way to another."),
    "residuals": Entry("Residuals", "The misses should form an even band. A curve or a funnel is a pattern left over."),
    "roc": Entry("ROC curve", "Hits against false alarms, as the threshold moves. Nearer the top left is better."),
    "calibration": Entry("Calibration", "On the diagonal, a probability of 30% comes true 30% of the time."),
    "cv": Entry("Tuning", "The error on held-out rows at each complexity that was tried."),
    "path": Entry("Coefficient path", "How the coefficients grow as the model is allowed to be more complex."),
    "plot": Entry("Results", "Less is better."),
    "fits": Entry("Single fits", "Each thin line is the fit to one training set."),
}


def method_name(kind: str) -> str:
    return _METHODS.get(kind, kind)


def heading(name: str) -> str:
    """Of a table's column."""
    if name in FIGURES:
        return FIGURES[name].heading
    if (tested := name.removeprefix("test_")) in FIGURES:
        return f"{FIGURES[tested].heading}, test"
    return name if len(name) == 1 else name.replace("_", " ").capitalize()


def plot_entry(name: str) -> Entry:
    return PLOTS.get(name) or Entry(heading(name), "")
