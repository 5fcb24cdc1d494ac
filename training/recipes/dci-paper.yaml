# DCI-Net's published schedule: a job for a GPU.
architecture: dci
settings: {crop_width: 128}
epochs: 2000
batch: 16
crop: [128, 128]
optimizer: {name: adam, rate: 2e-4, betas: [0.5, 0.999], halvings: 3}  # every 500 epochs
cameras: {paper: 1}
augmentation: {mirror: 0.5, upside_down: 0.5}
losses: {frequency: 1, total_variation: 0.1}
validation_crop: [400, 400]
