# WDCI-Net's published schedule. Its 1,289 pairs make that some 64,000 steps: a job for a GPU.
architecture: wdci
settings: {crop_width: 128}
epochs: 1000
batch: 20
crop: [128, 128]
optimizer: {name: adam, rate: 2e-4, betas: [0.5, 0.999], halvings: 3}  # every 250 epochs
cameras: {paper: 1}
augmentation: {mirror: 0.5, upside_down: 0.5, uneven_paper: 0.45}
losses: {frequency: 1, spatial: 1, low_frequency: 1, low_spatial: 1, low_perceptual: 1e-4}
perceptual: {backbone: timm/vgg19.tv_in1k}
validation_crop: [400, 400]
