from kedro.pipeline import Node, Pipeline

from histolens.pipelines.zernike_ann.conclude import (
    score_zernike,
    train_local_zernike,
    train_published_zernike,
)
from histolens.pipelines.zernike_ann.report import report_zernike
from histolens.pipelines.zernike_ann.rival_features import measure_rival_features
from histolens.pipelines.zernike_ann.validate import audit_splits, validate_rivals, validate_zernike
from histolens.runs.planning import SLOW


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                audit_splits,
                ["zernike_moments", "params:zernike"],
                ["split_leaks", "duplicate_images"],
                name="audit_splits",
            ),
            Node(
                measure_rival_features,
                [
                    "breakhis_files",
                    "params:zernike_images.magnification",
                    "params:cohort",
                    "params:phantom",
                    "params:zernike_comparison",
                ],
                "rival_features",
                name="measure_rival_features",
                tags=SLOW,
            ),
            Node(
                validate_zernike,
                ["zernike_moments", "local_zernike_features", "params:zernike"],
                "zernike_validation",
                name="validate_zernike",
                tags=SLOW,
            ),
            Node(
                validate_rivals,
                ["zernike_moments", "rival_features", "params:zernike"],
                "rival_validation",
                name="validate_rivals",
                tags=SLOW,
            ),
            Node(
                score_zernike,
                [
                    "zernike_moments",
                    "zernike_validation",
                    "rival_validation",
                    "rival_features",
                    "params:zernike",
                ],
                ["zernike_scores", "zernike_predictions"],
                name="score_zernike",
            ),
            Node(
                train_local_zernike,
                [
                    "zernike_moments",
                    "local_zernike_features",
                    "zernike_validation",
                    "zernike_scores",
                    "params:zernike",
                ],
                "zernike_classifier",
                name="train_local_zernike",
            ),
            Node(
                train_published_zernike,
                ["zernike_moments", "zernike_scores", "params:zernike"],
                [
                    "published_zernike_classifier",
                    "published_zernike_history",
                    "published_zernike_predictions",
                ],
                name="train_published_zernike",
            ),
            Node(
                report_zernike,
                [
                    "zernike_moments",
                    "zernike_scores",
                    "published_zernike_predictions",
                    "published_zernike_history",
                    "split_leaks",
                    "duplicate_images",
                ],
                ["zernike_summary", "zernike_figures"],
                name="report_zernike",
            ),
        ]
    )
