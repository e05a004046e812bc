breakhis_files:
  type: histolens.datasets.source.SourceDataset
  parameter: data.breakhis
  path: ${parameter:data.breakhis}
  required: true
  public: ${globals:breakhis}
  metadata:
    kedro-viz: {layer: files}

zernike_moments:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/zernike_moments.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: features}

local_zernike_features:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/local_zernike_features.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: features}

rival_features:
  type: histolens.datasets.stored.TableDataset
  filepath: data/04_feature/rival_features.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: features}

zernike_classifier:
  type: histolens.datasets.stored.ClassifierDataset
  filepath: data/06_models/zernike_classifier.safetensors
  versioned: true
  metadata:
    kedro-viz: {layer: models}

published_zernike_classifier:
  type: histolens.datasets.stored.ClassifierDataset
  filepath: data/06_models/published_zernike_classifier.safetensors
  versioned: true
  metadata:
    kedro-viz: {layer: models}

zernike_validation:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/zernike_validation.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: validation}

rival_validation:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/rival_validation.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: validation}

zernike_predictions:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/zernike_predictions.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: validation}

published_zernike_history:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/published_zernike_history.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

published_zernike_predictions:
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/published_zernike_predictions.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

zernike_summary:
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/zernike_summary.json
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}

zernike_scores:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/zernike_scores.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: validation}

split_leaks:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/split_leaks.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: validation}

duplicate_images:
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/duplicate_images.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: validation}

zernike_figures:
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/zernike_figures
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}
