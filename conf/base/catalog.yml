# The user's files

patch_files:
  type: histolens.datasets.source.SourceDataset
  parameter: data.patches
  path: ${parameter:data.patches}
  required: true

nuclei_files:
  type: histolens.datasets.source.SourceDataset
  parameter: data.nuclei
  path: ${parameter:data.nuclei}
  required: true

concept_table_file:
  type: histolens.datasets.source.SourceDataset
  parameter: data.concept_table
  path: ${parameter:data.concept_table}

checkpoint_file:
  type: histolens.datasets.source.SourceDataset
  parameter: data.checkpoint
  path: ${parameter:data.checkpoint}

# feature_engineering

training_patches:
  type: histolens.datasets.stored.ImageSetDataset
  filepath: data/03_primary/training_patches
  versioned: true

test_patches:
  type: histolens.datasets.stored.ImageSetDataset
  filepath: data/03_primary/test_patches
  versioned: true

concept_windows:
  type: histolens.datasets.stored.ImageSetDataset
  filepath: data/03_primary/concept_windows
  versioned: true

field_of_view:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/03_primary/field_of_view.json
  versioned: true

measured_concepts:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/measured_concepts.parquet
  versioned: true

concept_measures:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/concept_measures.parquet
  versioned: true

concept_groups:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/concept_groups.parquet
  versioned: true

# cnn_training

classifier:
  type: histolens.datasets.stored.ClassifierDataset
  filepath: data/06_models/classifier.safetensors
  versioned: true
  trust: ${parameter:model.backbone}

training_history:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/training_history.parquet
  versioned: true

test_predictions:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/test_predictions.parquet
  versioned: true

classifier_summary:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/classifier_summary.json
  versioned: true

classifier_figures:
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/classifier_figures
  versioned: true

# rcv_analysis

analysed_layers:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/05_model_input/analysed_layers.json
  versioned: true

concept_vectors:
  type: histolens.datasets.stored.ArraysDataset
  filepath: data/06_models/concept_vectors.safetensors
  versioned: true

sensitivities:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/sensitivities.parquet
  versioned: true

published_repetitions:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/published_repetitions.parquet
  versioned: true

rcv_summary:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/rcv_summary.json
  versioned: true

concept_scores:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/concept_scores.parquet
  versioned: true

pearson_table:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/pearson_table.parquet
  versioned: true

layer_checks:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/layer_checks.parquet
  versioned: true

scores_by_subset:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/scores_by_subset.parquet
  versioned: true

outlying_patches:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/outlying_patches.parquet
  versioned: true

rcv_figures:
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/rcv_figures
  versioned: true

evidence_figures:
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/evidence_figures
  versioned: true
