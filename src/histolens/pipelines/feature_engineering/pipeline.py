from kedro.pipeline import Node, Pipeline

from histolens.pipelines.feature_engineering.concepts import add_own_concepts, measure_concepts
from histolens.pipelines.feature_engineering.patches import collect_patches
from histolens.pipelines.feature_engineering.zernike import measure_zernike


def create_pipeline() -> Pipeline:
    return Pipeline(
        [
            Node(
                collect_patches,
                [
                    "patch_files",
                    "params:data.patches_mpp",
                    "params:cohort",
                    "params:phantom",
                    "checkpoint_file",
                    "params:model.frozen",
                ],
                ["training_patches", "test_patches", "field_of_view"],
                name="collect_patches",
            ),
            Node(
                measure_concepts,
                [
                    "nuclei_files",
                    "params:data.nuclei_mpp",
                    "field_of_view",
                    "params:concepts",
                    "params:phantom",
                ],
                ["concept_windows", "measured_concepts"],
                name="measure_concepts",
            ),
            Node(
                add_own_concepts,
                ["concept_windows", "measured_concepts", "concept_table_file"],
                ["concept_measures", "concept_groups"],
                name="add_own_concepts",
            ),
            Node(
                measure_zernike,
                [
                    "breakhis_files",
                    "params:zernike_images.magnification",
                    "params:cohort",
                    "params:phantom",
                ],
                ["zernike_moments", "local_zernike_features"],
                name="measure_zernike",
            ),
        ]
    )
