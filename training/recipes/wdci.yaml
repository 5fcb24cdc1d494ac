# Makes models/wdci.safetensors: the paper's network, on a schedule that takes a GPU a few minutes.
# It runs offline, and so without the perceptual loss, which needs a download.
architecture: wdci
settings: {crop_width: 128}
steps: 9000
batch: 8
crop: [128, 128]
average: 0.998
optimizer: {name: muon, rate: 1.5e-3, weight_decay: 0.05, clip_norm: 1.0, warmup_steps: 100, hold: 0.1}
cameras: {paper: 1}
augmentation: {upside_down: 0.2, rescale: 0.3, recolour: 0.3, varied_paper: 0.6}
losses: {frequency: 1, spatial: 1, low_frequency: 1, low_spatial: 1}
validate_every: 4000
