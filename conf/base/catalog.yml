# The user's files

patch_files:
  type: histolens.datasets.source.SourceDataset
  parameter: data.patches
  path: ${parameter:data.patches}
  required: true
  instead: data.slides
  public: ${globals:pcam}
  holds: patches
  metadata:
    kedro-viz: {layer: files}

slide_files:
  type: histolens.datasets.source.SourceDataset
  parameter: data.slides
  path: ${parameter:data.slides}
  holds: slides
  metadata:
    kedro-viz: {layer: files}

nuclei_files:
  type: histolens.datasets.source.SourceDataset
  parameter: data.nuclei
  path: ${parameter:data.nuclei}
  required: true
  public: ${globals:monuseg}
  metadata:
    kedro-viz: {layer: files}

concept_table_file:
  type: histolens.datasets.source.SourceDataset
  parameter: data.concept_table
  path: ${parameter:data.concept_table}
  metadata:
    kedro-viz: {layer: files}

checkpoint_file:
  type: histolens.datasets.source.SourceDataset
  parameter: data.checkpoint
  path: ${parameter:data.checkpoint}
  metadata:
    kedro-viz: {layer: files}

# feature_engineering

slide_plan:
  type: histolens.datasets.stored.TableDataset
  filepath: data/03_primary/slide_plan.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: images}

slides_summary:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/slides_summary.json
  versioned: true
  metadata:
    holds: [names]
    kedro-viz: {layer: reporting}

slides_pictures:
  type: histolens.datasets.folder.FolderDataset
  filepath: data/08_reporting/slides_pictures
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}

training_patches:
  type: histolens.datasets.stored.ImageSetDataset
  filepath: data/03_primary/training_patches
  versioned: true
  metadata:
    holds: [training]
    kedro-viz: {layer: images}

test_patches:
  type: histolens.datasets.stored.ImageSetDataset
  filepath: data/03_primary/test_patches
  versioned: true
  metadata:
    kedro-viz: {layer: images}

concept_windows:
  type: histolens.datasets.stored.ImageSetDataset
  filepath: data/03_primary/concept_windows
  versioned: true
  metadata:
    kedro-viz: {layer: images}

field_of_view:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/03_primary/field_of_view.json
  versioned: true
  metadata:
    kedro-viz: {layer: images}

measured_concepts:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/measured_concepts.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: features}

concept_measures:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/concept_measures.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: features}

concept_groups:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/concept_groups.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: features}

# cnn_training

classifier:
  type: histolens.datasets.stored.ClassifierDataset
  filepath: data/06_models/classifier.safetensors
  versioned: true
  trust: ${parameter:model.backbone}
  metadata:
    kedro-viz: {layer: models}

training_history:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/training_history.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

test_predictions:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/test_predictions.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

classifier_summary:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/classifier_summary.json
  versioned: true
  metadata:
    kedro-viz: {layer: results}

classifier_figures:
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/classifier_figures
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}

split_accuracies:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/split_accuracies.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

splits_summary:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/splits_summary.json
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}

# rcv_analysis

analysed_layers:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/05_model_input/analysed_layers.json
  versioned: true
  metadata:
    kedro-viz: {layer: features}

concept_vectors:
  type: histolens.datasets.stored.ArraysDataset
  filepath: data/06_models/concept_vectors.safetensors
  versioned: true
  metadata:
    kedro-viz: {layer: results}

sensitivities:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/sensitivities.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

published_repetitions:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/published_repetitions.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

rcv_summary:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/rcv_summary.json
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}

concept_scores:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/concept_scores.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

pearson_table:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/pearson_table.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

layer_checks:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/layer_checks.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

scores_by_subset:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/scores_by_subset.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

outlying_patches:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/outlying_patches.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

rcv_figures:
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/rcv_figures
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}

rcv_evidence_figures:
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/rcv_evidence_figures
  versioned: true
  metadata:
    holds: [pixels, names]
    kedro-viz: {layer: reporting}
