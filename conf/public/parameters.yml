# Real data, with the best defaults. Give the folders here or with --params.
data:
  source: files
  download: [patches, nuclei, breakhis]  # those that a run needs and was not given

model:
  backbone: resnet18.tv_in1k
  pretrained: true

training:
  epochs: 8
  learning_rate: 0.0005
