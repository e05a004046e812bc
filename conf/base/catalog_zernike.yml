breakhis_files:
  type: histolens.datasets.source.SourceDataset
  parameter: data.breakhis
  path: ${parameter:data.breakhis}
  required: true

zernike_moments:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/zernike_moments.parquet
  versioned: true

local_zernike_features:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/local_zernike_features.parquet
  versioned: true

rival_features:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/rival_features.parquet
  versioned: true

zernike_classifier:
  type: histolens.datasets.stored.ClassifierDataset
  filepath: data/06_models/zernike_classifier.safetensors
  versioned: true

published_zernike_classifier:
  type: histolens.datasets.stored.ClassifierDataset
  filepath: data/06_models/published_zernike_classifier.safetensors
  versioned: true

zernike_validation:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/zernike_validation.parquet
  versioned: true

rival_validation:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/rival_validation.parquet
  versioned: true

zernike_predictions:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/zernike_predictions.parquet
  versioned: true

published_zernike_history:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/published_zernike_history.parquet
  versioned: true

published_zernike_predictions:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/published_zernike_predictions.parquet
  versioned: true

zernike_summary:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/zernike_summary.json
  versioned: true

zernike_scores:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/zernike_scores.parquet
  versioned: true

split_leaks:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/split_leaks.parquet
  versioned: true

duplicate_images:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/duplicate_images.parquet
  versioned: true

zernike_figures:
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/zernike_figures
  versioned: true
