"""The names of the metrics that `analysis` adds to a task's own. A task lists those that its state can serve."""

PENDING_ROWS = "rows_pending"
# These work on predicted classes too. The other measures of drift need numbers.
BINNED_DRIFT = ("score_psi", "score_js_distance")
SCORE_DRIFT = (*BINNED_DRIFT, "score_ks", "score_wasserstein")
LABEL_DRIFT = "label_psi"
ESTIMATED_AUC = "estimated_roc_auc"
ESTIMATED_RATES = ("estimated_accuracy", "estimated_precision", "estimated_recall", "estimated_f1")
FAIRNESS = ("demographic_parity_ratio", "equalized_odds_difference")

DRIFT = (*SCORE_DRIFT, LABEL_DRIFT)
ESTIMATES = (ESTIMATED_AUC, *ESTIMATED_RATES)
