# Regression Concept Vectors as published. Give 224 px patches at full resolution.
data:
  source: files

model:
  backbone: resnet101.tv_in1k
  pretrained: true
  input_size: 224
  reinhard: true

training:
  epochs: 30
  batch_size: 32
  optimiser: nesterov
  learning_rate: 0.0001
  schedule: constant
  weight_decay: 0
  augmentations: [flips, colour]

concepts:
  names: [area, eccentricity, euler, asm, contrast, correlation]

rcv:
  layers: [layer1.0, layer2.0, layer3.0, layer4.0]
  main_layer: layer3.0
  pooling: flatten
  direction: regression
  test_class: positive
  test_patches: 300
