lime_image_files:
  type: histolens.datasets.source.SourceDataset
  parameter: lime.images
  path: ${parameter:lime.images}
  metadata:
    kedro-viz: {layer: files}

lime_annotation_files:
  type: histolens.datasets.source.SourceDataset
  parameter: lime.annotations
  path: ${parameter:lime.annotations}
  metadata:
    kedro-viz: {layer: files}

stored_classifier_file:
  type: histolens.datasets.source.SourceDataset
  parameter: lime.stored_classifier
  path: ${parameter:lime.stored_classifier}
  metadata:
    kedro-viz: {layer: files}

lime_new_images:
  type: histolens.datasets.stored.TableDataset
  filepath: data/05_model_input/lime_new_images.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: features}

# {model} is cnn, paper, zernike or stored.

"lime_{model}_model":
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/lime_{model}_model.json
  versioned: true
  metadata:
    kedro-viz: {layer: results}

"lime_{model}_curves":
  type: histolens.datasets.stored.TableDataset
  filepath: data/07_model_output/lime_{model}_curves.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

"lime_{model}_segments":
  type: histolens.datasets.folder.FolderDataset
  filepath: data/07_model_output/lime_{model}_segments
  versioned: true
  metadata:
    kedro-viz: {layer: results}

"lime_{model}_summary":
  type: histolens.datasets.stored.JsonDataset
  filepath: data/07_model_output/lime_{model}_summary.json
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}

"lime_{model}_images":
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/lime_{model}_images.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

"lime_{model}_weights":
  type: histolens.datasets.stored.TableDataset
  filepath: data/08_reporting/lime_{model}_weights.parquet
  versioned: true
  metadata:
    kedro-viz: {layer: results}

"lime_{model}_pictures":
  type: histolens.datasets.folder.FolderDataset
  filepath: data/08_reporting/lime_{model}_pictures
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}

"lime_{model}_figures":
  type: histolens.datasets.stored.FiguresDataset
  filepath: data/08_reporting/lime_{model}_figures
  versioned: true
  metadata:
    kedro-viz: {layer: reporting}
