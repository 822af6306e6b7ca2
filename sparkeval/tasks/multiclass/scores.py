"""What a row's metrics take from its score for each class."""

from types import SimpleNamespace

from sparkeval.core import expr as f
from sparkeval.core.expr import Expr
from sparkeval.tasks.classification.probabilities import log_loss


def swept_as(score_type: str) -> str:
    """The type of score that the sweep holds. Logits go through softmax first, as they compare only within a row."""
    return "raw" if score_type == "raw" else "probability"


def inputs_of_scores(scores: Expr, actual: Expr, score_type: str) -> SimpleNamespace:
    """`ahead` counts the classes that outrank the true one, and `top` is the highest probability."""
    of_actual, highest = f.element(scores, actual), f.largest(scores)
    # As in scikit-learn, of two equal scores the later class ranks higher.
    ahead = f.total(f.maximum(scores > of_actual, f.equal(scores, of_actual) * (actual < f.CLASS_INDEX)))
    if score_type == "raw":
        return SimpleNamespace(ahead=ahead, swept=scores)
    if score_type == "logit":
        # Subtracting the highest logit keeps exp from overflowing. The loss comes from the logits, and so needs no cap.
        powers = f.exp(scores - highest)
        total = f.total(powers)
        shares, loss, top = powers / total, f.log(total) + (highest - of_actual), 1 / total
        squares, likelihood = f.total(f.square(shares)), f.element(shares, actual)
        soundness = {}
    else:
        shares, loss, top = scores, log_loss(of_actual), f.clip(highest, 0, 1)
        squares, likelihood = f.total(f.square(f.clip(scores, 0, 1))), f.clip(of_actual, 0, 1)
        # Sums that show whether these are probabilities: their excess over 1, and whether the true class has 0.
        soundness = {"surplus": f.total(scores) - 1, "ruled_out": f.equal(likelihood, 0)}
    brier = squares - likelihood * 2 + 1
    return SimpleNamespace(ahead=ahead, swept=shares, top=top, log_loss=loss, brier=brier, soundness=soundness)
