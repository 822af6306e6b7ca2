"""What the metrics page says of MLlib, and that the page names every metric."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sk

from sparkeval import Binary, Multiclass, Multilabel, Regression, evaluate
from sparkeval.spark.interop import is_connect, to_spark
from tests.oracles import predictions


def test_where_mllib_agrees_and_differs(spark):
    if is_connect(spark):
        pytest.skip("MLlib needs a classic session on Spark 3.5")
    from pyspark.ml import evaluation, functions
    from pyspark.sql.functions import array

    table = predictions(3000)
    table["s"][0], table["y"][0] = 0, 1
    frame = to_spark(spark, pa.table(table)).selectExpr("*", "double(y) AS label", "double(s >= 0.5) AS prediction")
    frame = frame.withColumn("probability", functions.array_to_vector(array(1 - frame.s, frame.s)))

    def mllib(evaluator, name, **options):
        return getattr(evaluation, f"{evaluator}Evaluator")(metricName=name, **options).evaluate(frame)

    ours, ranked = evaluate(frame, Binary("y", "s")), {"rawPredictionCol": "s", "numBins": 0}
    assert mllib("BinaryClassification", "areaUnderROC", **ranked) == pytest.approx(ours["roc_auc"], abs=1e-12)
    assert abs(mllib("BinaryClassification", "areaUnderROC", rawPredictionCol="s") - ours["roc_auc"]) > 1e-9
    precision, recall, _ = sk.precision_recall_curve(table["y"], table["s"])
    assert mllib("BinaryClassification", "areaUnderPR", **ranked) == pytest.approx(sk.auc(recall, precision))
    clipping = np.log(1e-15 / np.finfo(float).eps) / 3000
    assert mllib("MulticlassClassification", "logLoss") == pytest.approx(ours["log_loss"] - clipping)
    assert mllib("MulticlassClassification", "precisionByLabel") == pytest.approx(ours["npv"])
    hard = evaluate(frame, Multiclass("label", "prediction"))
    assert mllib("MulticlassClassification", "f1") == pytest.approx(hard["f1_weighted"])

    task, columns = Regression("amount", "estimate"), {"labelCol": "amount", "predictionCol": "estimate"}
    assert mllib("Regression", "r2", **columns) == pytest.approx(evaluate(frame, task)["r2"])
    assert mllib("Regression", "var", **columns) == pytest.approx(
        np.mean((table["estimate"] - table["amount"].mean()) ** 2)
    )
    weighted, w = evaluate(frame, task, weight="w"), table["w"]
    correction = (w.sum() - 1) / (w.sum() - (w**2).sum() / w.sum())
    assert mllib("Regression", "r2", weightCol="w", **columns) == pytest.approx(1 - (1 - weighted["r2"]) / correction)


def test_where_mllib_agrees_and_differs_on_sets_of_labels(spark):
    if is_connect(spark):
        pytest.skip("MLlib needs a classic session on Spark 3.5")
    from pyspark.ml.evaluation import MultilabelClassificationEvaluator

    table = {"label": [[0.0, 1.0], [0.0], [1.0, 2.0]], "prediction": [[1.0, 0.0], [0.0, 3.0], [2.0]]}
    frame, ours = to_spark(spark, pa.table(table)), evaluate(table, Multilabel("label", "prediction"))
    expected = {
        "accuracy": ours["jaccard_samples"],
        "f1Measure": ours["f1_samples"],
        "microRecall": ours["recall_micro"],
    }
    expected |= {"hammingLoss": ours["hamming_loss"] * 4 / 3, "subsetAccuracy": ours["exact_match"] - 1 / 3}
    found = {name: MultilabelClassificationEvaluator(metricName=name).evaluate(frame) for name in expected}
    assert found == pytest.approx(expected)
