from kedro.pipeline import Node, Pipeline

from histolens.pipelines.cnn_training.evaluate import predict_test_patches, report_classifier
from histolens.pipelines.cnn_training.fit import train_classifier
from histolens.runs.planning import SLOW


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                train_classifier,
                ["training_patches", "params:model", "params:training", "checkpoint_file"],
                ["classifier", "training_history"],
                name="train_classifier",
                tags=SLOW,
            ),
            Node(
                predict_test_patches,
                ["classifier", "test_patches"],
                "test_predictions",
                name="predict_test_patches",
            ),
            Node(
                report_classifier,
                ["test_predictions", "training_history", "test_patches"],
                ["classifier_summary", "classifier_figures"],
                name="report_classifier",
            ),
        ]
    )
